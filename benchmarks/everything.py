"""Every benchmark, with one command.

    python benchmarks/everything.py DATA RESULTS [--only TEXT ...] [--hdfs hdfs:///scratch]

DATA holds, or links to, the folders that docs/benchmarks.md lists. RESULTS gets a text file for each
benchmark; one that is there already is not run again. `interfaces` times each feature through the command
line, Python and each runner, on a small and a large input. The others set a feature beside its peer.
Those that need YARN run only with --hdfs, and HADOOP_CONF_DIR set.
"""

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path

# In order: some use what an earlier one left in {work}. A word in [brackets] is dropped without --hdfs.
BENCHMARKS = {
    "interfaces": "interfaces.py {data} [--hdfs={hdfs}]",
    "start-up": "start_up.py",
    "training-step": "training_step.py",
    "time-to-accuracy": "time_to_accuracy.py {data}/cifar10 [--hdfs={hdfs}]",
    "packed-cifar": "howdah pack images {data}/cifar10 {work}/cifar",
    "agreement": "agreement.py {work}/cifar",
    "longer-training": "howdah train {work}/cifar {work}/longer --epochs 17",
    "many-classes": "many_classes.py {data}/fashion-mnist",
    "workers": "workers.py {work}/cifar {work}",
    "robustness": "robustness.py {data}/cifar10",
    "pruning": "pruning.py {data}/cifar10",
    "training-memory": "training_memory.py {work}/cifar",
    "job-cost": "job_cost.py --runners local [hadoop]",
    "pack-small-images": "pack_images.py {data}/cifar10 --spark",
    "large-photos": "large_photos.py {data}/imagenet-val800 {work}/photos",
    "pack-large-images": "pack_images.py {work}/photos --spark",
    "sources": "sources.py {data}/cifar10/train",
    "denoising": "denoising.py",
    "fci": "fci.py",
    "screening": "screening.py {data}/neu-steel6",
    "convolve": "convolve.py --images 300",
    "generation": "generation.py {data}/tables",
    "table-accuracy": "table_accuracy.py {data}/tables",
    "evolve-workers": "evolve.py workers",
    "pack-table": "pack_table.py",
    "predict-table": "predict_table.py",
    "activity": "activity.py {data}/wisdm-2019-phone {data}/hapt",
    "activity-rates": "activity_rates.py {data}/wisdm-2019-phone {data}/hapt",
    "pretraining": "pretraining.py {data}/wisdm-2019-phone",
    "pack-activity": "pack_activity.py {data}/wisdm-2019-phone",
    "activity-model": "howdah train {data}/wisdm-2019-phone {work}/moves --activities A,B,C,D,E",
    "serve-window": "serve.py window {work}/moves",
    "serve-load": "serve.py load {work}/moves",
    "transfer": "transfer.py steel {data}/neu-steel6 {work}/steel",
    "compress": "howdah compress {work}/steel {work}/steel/data {work}/small --max-drop 0.9",
    "compressed": "compressed.py {work}/small {work}/small/float.safetensors {work}/steel {data}/neu-steel6",
    "quantisation": "quantisation.py {data}/imagenet-val800",
    "accelerator-published": "accelerator.py published",
    "accelerator-cycle-model": "accelerator.py cycle-model --nets 45",
    "accelerator-real": "accelerator.py real {work}/small/stages/step1/int8.safetensors {data}/neu-steel6",
    "synthesis": "synthesis.py {work}/synthesis",
}


def command_of(line: str, places: dict[str, object]) -> list[str]:
    words = [word.strip("[]").format(**places) for word in line.split() if places["hdfs"] or word[0] != "["]
    start = ["-m", "howdah"] if words[0] == "howdah" else [str(Path(__file__).with_name(words[0]))]
    return [sys.executable, *start, *words[1:]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], help=f"Parts of names: {', '.join(BENCHMARKS)}.")
    parser.add_argument("--hdfs", help="A folder to make, and to remove afterwards.")
    arguments, failed = parser.parse_args(), []
    (work := arguments.results / "work").mkdir(parents=True, exist_ok=True)
    # They would hold NumPy to a slower kernel, on both sides.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    for name, line in BENCHMARKS.items():
        result = arguments.results / f"{name}.txt"
        if not any(part in name for part in arguments.only):
            continue
        print(f"\n# {name}", flush=True)
        if not result.exists():
            command = command_of(line, {"data": arguments.data, "work": work, "hdfs": arguments.hdfs})
            with (draft := result.with_suffix(".unfinished")).open("w") as file:
                print(shlex.join(command[1:]), file=file, flush=True)
                if subprocess.run(command, stdout=file, env=environment).returncode:
                    failed.append(name)
                    continue
            draft.rename(result)
        print(result.read_text(), end="")
    sys.exit(f"These failed: {', '.join(failed)}." if failed else None)


if __name__ == "__main__":
    main()

"""Fine-tune published weights with every setting at its default, and score each class.

    python benchmarks/transfer.py steel|thinned|rocks FOLDER RUN

FOLDER is NEU's six classes of steel for the first two, and any folder per class for `rocks`, which also
scores scikit-learn's logistic regression on the frozen trunk. The run is kept, and resumes.
"""

import argparse
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import howdah
from howdah.cli.train import describe_model

HELD_OUT = 100
THINNED = {"pitted_surface": 1.0, "scratches": 3 / 6, "inclusion": 1 / 6}  # three that are easily confused


def hold_out(
    source: Path, destination: Path, shares: Mapping[str, float] | None = None, seed: int = 0
) -> Path:
    """Copy `source` into splits: 100 images of each class to test, and a tenth of the rest to validate.

    With `shares`, only those classes are taken, and only that share of what is not tested.
    """
    for number, folder in enumerate(sorted(source.iterdir())):
        if shares and folder.name not in shares:
            continue
        files = list({file.read_bytes(): file.name for file in sorted(folder.iterdir())}.items())  # no twins
        order = np.random.default_rng([seed, number]).permutation(len(files))
        rest = order[HELD_OUT:][: round((len(files) - HELD_OUT) * (shares[folder.name] if shares else 1))]
        tenth = len(rest) // 10
        for split, rows in {
            "test": order[:HELD_OUT],
            "validation": rest[:tenth],
            "train": rest[tenth:],
        }.items():
            (destination / split / folder.name).mkdir(parents=True)
            for content, name in (files[row] for row in rows):
                (destination / split / folder.name / name).write_bytes(content)
    return destination


def frozen_baselines(run: Path, scratch: Path) -> dict[str, float]:
    """Test accuracy of logistic regression on the pooled features of the net that the run began with."""
    splits = []
    for split in ("train", "test"):
        howdah.convolve(run / "start.safetensors", run / "data", scratch / split, layer="pool", split=split)
        table = pq.read_table(scratch / split).to_pydict()
        splits.append((np.array(table["features"]), table["label"]))
    learners = {
        "as they are": LogisticRegression(max_iter=5000),
        "standardised": make_pipeline(StandardScaler(), LogisticRegression(max_iter=5000)),
    }
    return {name: learner.fit(*splits[0]).score(*splits[1]) for name, learner in learners.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("case", choices=("steel", "thinned", "rocks"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("run", type=Path)
    parser.add_argument("--from", dest="start", default="timm/vgg16.tv_in1k")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        source = arguments.folder
        if arguments.case != "rocks":
            source = hold_out(
                source, Path(scratch, "splits"), THINNED if arguments.case == "thinned" else None
            )
        result = howdah.train(source, arguments.run, from_=arguments.start, size=224)
        print(f"{describe_model(result)}\n{result.seconds:.0f} s", flush=True)
        if arguments.case == "rocks":
            for name, accuracy in frozen_baselines(arguments.run, Path(scratch)).items():
                print(f"Logistic regression on the frozen trunk's features, {name}: {accuracy:.2%}")


if __name__ == "__main__":
    main()

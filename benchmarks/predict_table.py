"""Time `howdah predict` on a large CSV, beside a pandas and scikit-learn script that runs the same net.

    python benchmarks/predict_table.py [--rows 2000000]

Both are whole commands, from the CSV to a file of answers with an id for each row, and may use every core.
The peer reads with pandas' fastest engine, keeps float32, and predicts in blocks that fit the cache.
It holds the whole table in memory. Its answers must agree with howdah's.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from measuring import measure

import howdah
from howdah.lib.dense.model import TableModel
from howdah.lib.dense.net import DenseNet
from howdah.lib.storage import Location
from howdah.lib.tables.dataset import TableDataset

HIDDEN = (64, 32)
PEER = """
import json, sys
import numpy as np, pandas as pd
from safetensors import safe_open
from sklearn.neural_network import MLPRegressor

model, source, destination = sys.argv[1:]
with safe_open(model, "np") as file:
    preparation = json.loads(file.metadata()["howdah"])["preparation"]
    tensors = [file.get_tensor(name) for name in sorted(file.keys())]
net = MLPRegressor()
net.intercepts_, net.coefs_ = tensors[::2], [np.ascontiguousarray(each.T) for each in tensors[1::2]]
net.n_layers_, net.n_outputs_, net.out_activation_ = len(net.coefs_) + 1, 1, "identity"

columns, target = preparation["columns"], preparation["target"]
types = {each["name"]: "category" for each in columns if "categories" in each}
wanted = ["id", *(each["name"] for each in columns)]
table = pd.read_csv(source, engine="pyarrow", usecols=wanted, dtype=types)
inputs = []
for column in columns:
    cells = table[column["name"]]
    if "categories" in column:
        codes = cells.cat.set_categories(column["categories"]).cat.codes.to_numpy()
        inputs += [codes == code for code in (*range(len(column["categories"])), -1)]
    else:
        inputs.append(((cells - column["mean"]) / column["deviation"]).fillna(0))
        inputs += [cells.isna()] * column.get("marks_gaps", False)
inputs = np.array(inputs, np.float32).T
values = np.concatenate([net.predict(inputs[start : start + 8192]) for start in range(0, len(inputs), 8192)])
answers = pd.DataFrame({"id": table["id"], "value": values * target["deviation"] + target["mean"]})
answers.to_csv(destination, index=False) if destination.endswith(".csv") else answers.to_parquet(destination)
"""


def write_table(path: Path, rows: int) -> None:
    """Like hourly weather: whole numbers, decimals, a column with gaps, and a category."""
    random = np.random.default_rng(0)
    columns = {"id": np.arange(1, rows + 1)}
    columns |= {f"count{number}": random.integers(0, 10 * 3**number, rows) for number in range(5)}
    columns |= {f"level{number}": random.normal(20, 8, rows).round(2) for number in range(4)}
    columns["rain"] = pa.array(random.gamma(1, 3, rows).round(1), mask=random.random(rows) < 0.05)
    columns["wind"] = pa.array(["ne", "nw", "se", "calm"]).take(random.integers(0, 4, rows))
    columns["target"] = random.normal(100, 50, rows).round(1)
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def write_model(folder: Path) -> Path:
    write_table(folder / "small.csv", 5_000)
    howdah.pack_table(folder / "small.csv", folder / "packed", target="target", drop="id")
    preparation = TableDataset.open(Location.parse(folder / "packed")).preparation
    net = DenseNet((preparation.width, *HIDDEN, 1), "relu")
    TableModel(net, net.initial(np.random.default_rng(0)), preparation).save(Location.parse(folder / "model"))
    return folder / "model"


def values_in(path: Path) -> np.ndarray:
    return (pyarrow.csv.read_csv if path.suffix == ".csv" else pq.read_table)(path)["value"].to_numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, source = write_model(folder), folder / "table.csv"
        write_table(source, arguments.rows)
        print(f"{arguments.rows:,} rows, {source.stat().st_size / 1e6:.0f} MB; best of {arguments.repeats}\n")
        print("| Output | howdah, s | Peer, s | Ratio | howdah's largest process, MB |\n" + "|---" * 5 + "|")
        for kind in ("csv", "parquet"):
            ours, theirs = [], []
            for turn in range(arguments.repeats):
                outputs = [folder / f"{who}{turn}.{kind}" for who in ("ours", "theirs")]
                ours.append(measure("predict", model, source, outputs[0], "--keep", "id"))
                started = time.perf_counter()
                subprocess.run([sys.executable, "-c", PEER, model, source, outputs[1]], check=True)
                theirs.append(time.perf_counter() - started)
            np.testing.assert_allclose(*map(values_in, outputs), atol=1e-3)
            best, peak = min(each.seconds for each in ours), max(max(each[2:]) for each in ours)
            print(f"| {kind} | {best:.2f} | {min(theirs):.2f} | {min(theirs) / best:.2f} | {peak:.0f} |")


if __name__ == "__main__":
    main()

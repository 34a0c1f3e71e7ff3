"""Time and peak memory of `howdah pack table` on a table and on ten times its rows, beside pandas.

    python benchmarks/pack_table.py [--rows 200000] [--runner inline]

The peer reads with pandas' Arrow engine, splits, fills, scales and encodes with scikit-learn, and writes
Parquet with the source's columns, as howdah does. It holds the whole table in memory. Both times include
starting Python. Peaks are resident memory: howdah's is that of its largest process.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from measuring import measure

NUMBERS = [f"x{number}" for number in range(10)]
WORDS = {"town": 30, "kind": 5, "shift": 3}
BLOCK_ROWS = 50_000


def block_of_rows(random: np.random.Generator, rows: int) -> pa.Table:
    columns = {
        name: pa.array(random.normal(50, 20, rows).round(2), mask=random.random(rows) < 0.02)
        for name in NUMBERS
    }
    columns |= {
        name: random.choice([f"{name} {each}" for each in range(count)], rows)
        for name, count in WORDS.items()
    }
    return pa.table(columns | {"price": random.gamma(2, 500, rows).round(2)})


def write_table(path: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, rows, BLOCK_ROWS):
            options = pyarrow.csv.WriteOptions(include_header=not start, quoting_style="none")
            pyarrow.csv.write_csv(block_of_rows(random, min(BLOCK_ROWS, rows - start)), file, options)


def pack_with_peer(source: Path, destination: Path) -> None:
    import pandas as pd
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.model_selection import train_test_split
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    frame = pd.read_csv(source, engine="pyarrow", dtype=dict.fromkeys(WORDS, "category")).dropna(
        subset="price"
    )
    train, rest = train_test_split(frame, test_size=0.2, random_state=0)
    transformer = make_column_transformer(
        (make_pipeline(StandardScaler(), SimpleImputer(add_indicator=True)), NUMBERS),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=np.float32), list(WORDS)),
    ).fit(train)
    destination.mkdir()
    for number, rows in enumerate([train, rest[: len(rest) // 2], rest[len(rest) // 2 :]]):
        inputs = pd.DataFrame(transformer.transform(rows).astype(np.float32), rows.index).add_prefix("input")
        pd.concat([rows, inputs], axis=1).to_parquet(destination / f"{number}.parquet")
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6)


def compare(source: Path, runner: str | None) -> tuple[float, float, float, float]:
    """Seconds and MB for howdah, and then for the peer."""
    destination = source.with_suffix(".packed")
    ours = measure(
        "pack", "table", source, destination, "--target", "price", *(["-r", runner] if runner else [])
    )
    shutil.rmtree(destination)
    started = time.perf_counter()
    peer_mb = float(subprocess.check_output([sys.executable, __file__, "--peer", source, destination]))
    peer_seconds = time.perf_counter() - started
    shutil.rmtree(destination)
    return ours.seconds, max(ours.driver_mb, ours.task_mb), peer_seconds, peer_mb


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=200_000, help="Of the smaller table.")
    parser.add_argument("--runner")
    parser.add_argument("--repeats", type=int, default=2, help="The least of each figure is shown.")
    parser.add_argument("--peer", nargs=2, type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.peer:
        return pack_with_peer(*arguments.peer)
    print("| Rows | howdah, s | howdah, MB | pandas, s | pandas, MB | Speed-up |\n|---|---|---|---|---|---|")
    peaks = []
    with tempfile.TemporaryDirectory() as scratch:
        for rows in (arguments.rows, 10 * arguments.rows):
            write_table(source := Path(scratch) / "table.csv", rows)
            runs = [compare(source, arguments.runner) for _ in range(arguments.repeats)]
            seconds, mb, peer_seconds, peer_mb = np.min(runs, axis=0)
            peaks.append(mb)
            print(
                f"| {rows:,} | {seconds:.1f} | {mb:.0f} | {peer_seconds:.1f} | {peer_mb:.0f} "
                f"| {peer_seconds / seconds:.2f}× |",
                flush=True,
            )
    print(f"\nTen times the rows took {peaks[1] / peaks[0]:.2f} times the memory.")
    return None


if __name__ == "__main__":
    main()

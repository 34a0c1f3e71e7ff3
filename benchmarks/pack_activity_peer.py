"""What one would write with pandas in place of `howdah pack activity`, for WISDM 2019 alone.

    python benchmarks/pack_activity_peer.py LOGS DESTINATION

It is told the format and the units. It averages into 50 ms bins and fills linearly, which is less work than
a sinc filter. Prints its windows and its peak MB.
"""

import resource
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from howdah.lib.activity.spectrogram import spectrograms

AXES, LENGTH, GAP_NS = ["x", "y", "z"], 200, 500_000_000
TYPES = {"person": "int32", "activity": "category", "time": "int64"} | dict.fromkeys(AXES, "float32")


def read(path: Path) -> pd.DataFrame:
    # Faster than the Arrow engine, for which z is text until its semicolon is stripped.
    return pd.read_csv(path, names=list(TYPES), dtype=TYPES, comment=";")


def windows_of(frame: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    steps = frame["time"].diff()
    changes = (frame["person"] != frame["person"].shift()) | (frame["activity"] != frame["activity"].shift())
    stretches = (changes | (steps < 0) | (steps > GAP_NS)).cumsum().to_numpy()
    frame.index = pd.to_datetime(frame["time"].to_numpy())
    rows, samples = [], []
    for _, stretch in frame.groupby(stretches, sort=False):
        even = stretch[AXES].resample("50ms", origin="start").mean().interpolate()
        count, person, activity = len(even) // LENGTH, stretch["person"].iat[0], stretch["activity"].iat[0]
        samples.append(even.to_numpy()[: count * LENGTH].reshape(count, LENGTH, 3))
        rows += [(person, activity, start / 1e9) for start in even.index.asi8[: count * LENGTH : LENGTH]]
    return pd.DataFrame(rows, columns=["person", "label", "start"]), np.concatenate(samples)


def as_bytes(values: np.ndarray) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.binary(values[0].nbytes), len(values), [None, buffer])


def main(source: Path, destination: Path) -> None:
    rows, samples = windows_of(pd.concat(map(read, sorted(source.iterdir())), ignore_index=True))
    random = np.random.default_rng(0)
    people = random.permutation(rows["person"].unique())
    tenth = round(len(people) / 10)
    destination.mkdir()
    for number, own in enumerate(np.split(people, [tenth, 2 * tenth])):
        chosen = random.permutation(np.flatnonzero(rows["person"].isin(own)))
        table = pa.Table.from_pandas(rows.iloc[chosen], preserve_index=False)
        spectra = np.concatenate(
            [spectrograms(samples[some]) for some in np.array_split(chosen, len(chosen) // 64)]
        )
        table = table.append_column("samples", as_bytes(samples[chosen]))
        table = table.append_column("spectrogram", as_bytes(spectra))
        encoding = {"compression": "none", "use_dictionary": False, "write_statistics": False}
        pq.write_table(table, destination / f"{number}.parquet", **encoding)
    print(len(rows), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

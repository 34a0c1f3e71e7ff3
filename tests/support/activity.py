"""Synthetic accelerometer logs, whose motion is known at every instant."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

GRAVITY = 9.80665
# Steps a second, and the bounce in m/s².
GAITS = {"Jogging": (2.8, 7.0), "Sitting": (0.3, 0.05), "Stairs": (1.2, 2.0), "Walking": (1.9, 3.5)}
ACTIVITIES = ("Jogging", "Sitting", "Walking")


def motion(activity: str, times: np.ndarray, person: int = 0) -> np.ndarray:
    """(n, 3) in m/s² at `times` in seconds, all below 7 Hz. Each person has a pace and a tilt."""
    pace, tilt = np.random.default_rng(person).uniform([0.95, -0.5], [1.05, 0.5])
    frequency, bounce = GAITS[activity]
    phase = 2 * np.pi * frequency * pace * times
    up = GRAVITY + bounce * (np.sin(phase) + 0.3 * np.sin(2 * phase + 1))
    forward, sideways = 0.5 * bounce * np.cos(phase), 0.2 * bounce * np.sin(phase / 2)
    cos, sin = np.cos(tilt), np.sin(tilt)
    return np.stack([sideways, cos * up - sin * forward, sin * up + cos * forward], axis=1).astype(np.float32)


def log_rows(
    people: int | Iterable[int] = 6,
    activities: Sequence[str] = ACTIVITIES,
    seconds: float = 30,
    rate: float = 20,
    label: str | None = None,
) -> list[tuple]:
    """(person, activity, seconds, x, y, z). From second 1000, each does each activity for `seconds`.

    `label` replaces the activities' names: "NoLabel" gives an unlabelled log.
    """
    rows, count = [], round(seconds * rate)
    for person in range(1, people + 1) if isinstance(people, int) else people:
        for number, activity in enumerate(activities):
            times = 1000 + (number * count + np.arange(count)) / rate
            values = motion(activity, times, person).tolist()
            name = activity if label is None else label
            rows += [(person, name, time, *xyz) for time, xyz in zip(times.tolist(), values, strict=True)]
    return rows


def write_wisdm(path: Path, rows: Iterable[tuple]) -> Path:
    """Lines of `user,activity,nanoseconds,x,y,z;`."""
    path.write_text(
        "".join(f"{who},{what},{round(t * 1e9)},{x:.5f},{y:.5f},{z:.5f};\n" for who, what, t, x, y, z in rows)
    )
    return path


def write_csv(path: Path, rows: Iterable[tuple], ticks: float = 1, gravity: float = GRAVITY) -> Path:
    """With a header. `ticks` is the time unit's count in a second, and `gravity` is 1 for g."""
    scale = gravity / GRAVITY
    lines = (
        f"{who},{what},{t * ticks:.4f},{x * scale:.6f},{y * scale:.6f},{z * scale:.6f}\n"
        for who, what, t, x, y, z in rows
    )
    path.write_text("user,activity,time,x,y,z\n" + "".join(lines))
    return path

"""Time and memory of exact FCI screening, on one class of a million blocks and of ten million.

python benchmarks/fci.py
"""

import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from howdah.lib.arrays import Floats
from howdah.lib.screening.fci import survivors

SIZES = 1_000_000, 10_000_000
REPEATS = 3
# The share of blocks that are copies of one block, ε, and the support as a share of the class (0 for 1).
CASES = {
    "support 1": (0.0, 0.9, 0.0),
    "the defaults": (0.0, 0.8, 0.05),
    "ε near 1": (0.0, 0.99999, 0.0),
    "ε near 0": (0.0, 0.001, 0.0),
    "90% identical": (0.9, 0.99999, 0.0),
}


def blocks_of(count: int, copies: float) -> Floats:
    """Like the blocks of edge maps: a band over several octaves, and a tenth of them flat."""
    random = np.random.default_rng(0)
    moments = np.empty((count, 2), np.float32)
    moments[:, 1] = random.lognormal(1, 1, count) * (random.random(count) > 0.1)
    moments[:, 0] = moments[:, 1] * random.uniform(0.05, 0.8, count)
    moments[random.random(count) < copies] = 1, 3
    return moments


def screened(count: int, copies: float, epsilon: float, share: float) -> tuple[float, float, float]:
    """The least seconds, the process's peak in MB with the input, and the share that survives."""
    moments, times = blocks_of(count, copies), []
    for _ in range(REPEATS):
        started = time.process_time()
        alive = survivors(moments, epsilon, max(1, int(share * count)))
        times.append(time.process_time() - started)
    return min(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3, alive.mean()


def main() -> None:
    print("| Case | 1 M blocks | 10 M blocks | Ratio | Peak at 10 M | Survive |\n|---|---|---|---|---|---|")
    # A new process for each, so that its peak is its own.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name, case in CASES.items():
            (small, _, _), (large, peak, alive) = (
                pool.submit(screened, size, *case).result() for size in SIZES
            )
            times = f"{small:.2f} s | {large:.2f} s | {large / small:.1f}"
            print(f"| {name} | {times} | {peak:.0f} MB | {alive:.1%} |")


if __name__ == "__main__":
    main()

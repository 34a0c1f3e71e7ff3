"""How much memory a training task needs."""

from math import prod

from howdah.lib.datasets.splitting import SHARD_BYTES
from howdah.lib.nets.architecture import Architecture
from howdah.lib.nets.weights import Layout
from howdah.lib.rounds.spill import WORKERS_IN_MEMORY
from howdah.lib.training.dealing import CACHED_SHARDS
from howdah.lib.training.plan import Plan

LIBRARIES_MB = {"cpu": 800, "cuda": 4000}
WEIGHT_COPIES = 14  # shared state, gradients, transformed kernels, the exchange and a checkpoint on its way


def task_memory_mb(architecture: Architecture, plan: Plan, shards: int) -> int:
    """Enough for a task that is dealt every worker, as one may be."""
    activations = 4 * plan.batch * sum(map(prod, architecture.shapes.values()))
    copies = WEIGHT_COPIES + 3 * min(plan.workers, WORKERS_IN_MEMORY)
    cache = min(shards, CACHED_SHARDS + 1) * SHARD_BYTES
    own = 3 * activations + 4 * Layout(architecture).size * copies + cache
    return LIBRARIES_MB[plan.device] + (own >> 20)

"""Project the speed-up in images a second on 8 and 100 nodes with 1 Gb/s links, one core on each.

    python benchmarks/projection.py PACKED

Steps are timed here, in float32 as on a cluster. The exchange is modelled, by `lib.rounds.cost`.
"""

import sys

from howdah.drivers.train_images import step_seconds
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.nets.weights import Layout
from howdah.lib.rounds.cost import exchange_seconds
from howdah.lib.storage import Location
from howdah.lib.training.options import TrainOptions
from howdah.lib.training.plan import make_plan


def main() -> None:
    dataset = Dataset.open(Location.parse(sys.argv[1]))
    print("| Net | Nodes | Steps a round | Their seconds | Exchange, seconds | Its share | Speed-up |")
    print("|---" * 7 + "|")
    for net in ("fast", "resnet50"):
        # Long enough that 100 workers still take their usual number of steps in a round.
        options = TrainOptions(net=net, epochs=1000, precision="float32")
        alone, many = (make_plan(options, dataset, workers, threads=1, seed=0) for workers in (1, 8))
        alone_rate = alone.batch / step_seconds(dataset, alone, alone.first_stage(dataset))
        compute = many.steps_per_round * step_seconds(dataset, many, many.first_stage(dataset))
        for nodes in (8, 100):
            exchange = exchange_seconds(4 * Layout(many.architecture(dataset)).size, nodes)
            rate = nodes * many.batch * many.steps_per_round / (compute + exchange)
            print(
                f"| {net} | {nodes} | {many.steps_per_round} | {compute:.2f} | {exchange:.2f} "
                f"| {exchange / (compute + exchange):.0%} | {rate / alone_rate:.1f} |"
            )


if __name__ == "__main__":
    main()

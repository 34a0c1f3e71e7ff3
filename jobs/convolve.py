"""The job behind `howdah convolve`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from mrjob.step import MRStep

from howdah.jobs.base import IMAGE_PLUGINS, HowdahJob
from howdah.lib.features.options import FeatureOptions
from howdah.lib.features.target import Target
from howdah.lib.nets.model import Model
from howdah.lib.scoring.samples import read_samples
from howdah.mappers.convolve import FeatureParts, Tally
from howdah.reducers.convolve import join_parts

if TYPE_CHECKING:
    from howdah.lib.features.extractor import Extractor


class ConvolveJob(HowdahJob):
    """Write a layer's output as Parquet parts. The settings are `model`, `data`, `work` and `features`.

    In:       [share, group, piece]: some images, and the group of kernels to multiply their patches by.
    Shuffle:  [share, part number] → [group, tally]. The maps stay in the part that the tally names.
    Out:      [share, part number] → the tally of the joined part. With one group there is no shuffle.
    """

    PRELOAD = ("howdah.lib.features.extractor", *IMAGE_PLUGINS)

    def steps(self) -> list[MRStep]:
        reducer = self.join if self.features.groups > 1 else None
        return [MRStep(mapper_init=self.load, mapper=self.multiply, mapper_final=self.emit, reducer=reducer)]

    @property
    def features(self) -> FeatureOptions:
        return FeatureOptions(**self.settings.get("features", {}))

    def load(self) -> None:
        self.model = Model.load(self.place("model"))
        self.target = Target.of(self.model, self.features)
        self.extractors: dict[int, Extractor] = {}
        self.parts: dict[tuple[int, int], FeatureParts] = {}

    def multiply(self, _: None, order: list[Any]) -> None:
        from howdah.lib.features.extractor import Extractor  # the driver needs no PyTorch

        share, group, piece = order
        if group not in self.extractors:
            self.extractors[group] = Extractor(self.model, self.target, group)
        parts = self.parts.setdefault((share, group), FeatureParts(self.place("work"), self.target.channels))
        for row in self.extractors[group].rows(read_samples(self.place("data"), piece, self.model)):
            parts.add(row)
            self.advance()

    def emit(self) -> Iterator[tuple[list[int], Any]]:
        for (share, group), parts in self.parts.items():
            for number, tally in enumerate(parts.finish()):
                yield [share, number], [group, tally] if self.features.groups > 1 else tally

    def join(self, key: list[int], values: Iterator[list[Any]]) -> Iterator[tuple[list[int], Tally]]:
        tallies = [tally for _, tally in sorted(values, key=lambda value: value[0])]
        name = join_parts([tally["part"] for tally in tallies], self.features.groups, self.place("work"))
        yield key, tallies[0] | {"part": name}


if __name__ == "__main__":
    ConvolveJob.run()

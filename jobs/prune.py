"""Prune a model's kernels, by MDCV unless told otherwise."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

from mrjob.protocol import TextValueProtocol

from howdah.jobs.base import HowdahJob
from howdah.lib.errors import HowdahError
from howdah.lib.nets.model import Model
from howdah.lib.options import refuse_unknown
from howdah.lib.pruning.cutting import cut
from howdah.lib.pruning.options import PruneJobOptions
from howdah.lib.pruning.ranking import least_needed, nearer_than
from howdah.lib.storage import Location
from howdah.mappers.prune import model_path, quotas


class PruneJob(HowdahJob):
    """The settings are `PruneJobOptions`.

    In:   the path of one model.
    Key:  a layer; those whose outputs are added together go under the first of them.
    Out:  layer → the `model`, and the channels `removed`. `pruned_model` makes the cut.
    """

    INPUT_PROTOCOL = TextValueProtocol  # so that a path without its quotes gets a sentence

    def mapper(self, _: None, line: str) -> Iterator[tuple[str, Any]]:
        model = model_path(line)
        net = self._load(model).architecture
        for group, count in quotas(net, self.asked):
            yield group, (model, count)

    def reducer(self, group: str, orders: Iterator[tuple[str, int]]) -> Iterator[tuple[str, Any]]:
        asked = self.asked
        for path, count in orders:
            layers = self._load(path).architecture, self._load(path).weights, group
            if asked.alpha:
                removed = nearer_than(*layers, asked.alpha, asked.multiple)
            else:
                removed = least_needed(*layers, count, str(asked.prune_by), asked.seed)
            yield group, {"model": path, "removed": removed}

    def run_job(self) -> None:
        """When run alone, also make the cut, which needs every reducer's answer."""
        if not self.asked.destination:
            raise HowdahError('Name a file for the pruned model, as "destination" in --settings.')
        destination = Location.parse(self.asked.destination)
        destination.parent.require()
        destination.require_free()
        self.set_up_logging(quiet=self.options.quiet, verbose=self.options.verbose)
        with self.make_runner() as runner:
            runner.run()
            output = list(runner.cat_output())
        pruned_model(list(self.parse_output(output))).save(destination)
        if self._should_cat_output():
            self.stdout.writelines(output)
            self.stdout.flush()

    @cached_property
    def asked(self) -> PruneJobOptions:
        settings = dict(self.settings)
        asked = PruneJobOptions.take_from(settings)
        refuse_unknown(settings)
        if not asked.prune_by:
            raise HowdahError('Say how much to prune, as "prune" or "alpha" in --settings.')
        return asked

    @cached_property
    def _load(self) -> Any:
        return lru_cache(1)(lambda path: Model.load(Location.parse(path)))


def pruned_model(output: Sequence[tuple[str, Any]]) -> Model:
    """Cut the model as the job's output says."""
    paths = {answer["model"] for _, answer in output}
    if len(paths) != 1:
        raise HowdahError("The input must name exactly one model, which has a layer to prune.")
    model = Model.load(Location.parse(paths.pop()))
    removed = {group: answer["removed"] for group, answer in output}
    architecture, weights = cut(model.architecture, model.weights, removed)
    return replace(model, architecture=architecture, weights=weights)


if __name__ == "__main__":
    PruneJob.run()

"""`howdah train --from` on images: a new head on a trained net, then fine-tuning."""

from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

from howdah.drivers.ancestry import check_start
from howdah.drivers.dry_run import Workload
from howdah.drivers.pack_images import pack
from howdah.drivers.run_setup import Settings
from howdah.drivers.train_images import ImageSetup
from howdah.drivers.training_rounds import dropped_workers
from howdah.drivers.transfer_stages import CACHE_FOLDER, TransferStages
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.errors import HowdahError
from howdah.lib.nets.model import Model
from howdah.lib.nets.pretrained import load_start
from howdah.lib.options import Options, flag_name
from howdah.lib.pruning.options import PruneOptions
from howdah.lib.rounds.lease import Lease
from howdah.lib.rounds.run import Run
from howdah.lib.storage import Location
from howdah.lib.training.options import StartOptions, StepOptions
from howdah.lib.transfer.adapting import with_new_head
from howdah.lib.transfer.options import TuningOptions
from howdah.lib.transfer.plan import TuningPlan, make_tuning_plan, topped_up_rows

NOT_WITH_A_START = {
    "net": "the net is the one that it names",
    "optimizer": "fine-tuning has an optimiser of its own",
    "augment": "each image's features are computed only once",
    **{each.name: "prune the finished model with `howdah compress`" for each in fields(PruneOptions)},
}


@dataclass(frozen=True)
class TransferTraining(ImageSetup[TuningPlan]):
    version = 3

    starting: StartOptions
    tuning: TuningOptions

    @classmethod
    def parse(cls, source: Location, run: Run, options: dict[str, Any]) -> Self:
        for name, reason in NOT_WITH_A_START.items():
            if options.pop(name, None) is not None:
                raise HowdahError(f"{flag_name(name)} does not go with --from: {reason}.")
        starting, tuning = StartOptions.take_from(options), TuningOptions.take_from(options)
        if not tuning.thaw and (given := StepOptions.take_from(dict(options)).given()):
            raise HowdahError(f"With --thaw 0 no steps are taken, so {given[0]} cannot apply; leave it out.")
        return cls(source, run, *cls.shared_options(source, run, options), starting, tuning)

    @property
    def command(self) -> str:
        return "train"

    def check(self) -> None:
        super().check()
        check_start(self, self.starting.from_, lambda: self._start.digest)

    def shaping_options(self) -> list[Options]:
        return [self.starting, self.training, self.tuning]

    def pack_into(self, draft: Location) -> None:
        """What was left open is as the net learnt it."""
        own, asked = self._start.preparation, asdict(self.packing)
        usual = {"size": max(own.height, own.width), "fit": own.fit, "grey": own.channels == 1}
        chosen: Settings = {name: value for name, value in usual.items() if asked[name] is None}
        pack(self.source, draft, replace(self.packing, **chosen), self.execution, home=self.run.data)

    def recall_plan(self, stored: Settings) -> TuningPlan:
        return TuningPlan(**stored)

    def new_plan(self, dataset: Dataset) -> TuningPlan:
        if dataset.screening:
            raise HowdahError(f"{self.source} is screened, and --from needs whole images; give those.")
        if sum(map(bool, dataset.class_counts["train"])) < 2:
            raise HowdahError(f"{self.source} has training images of only one class; a head needs two.")
        net, seed = self._first_model(dataset).architecture, self.execution.seed or 0
        options, workers, threads = self.fitted_to_machine(dataset)
        return make_tuning_plan(
            options, self.tuning, dataset, net, self._start.digest, workers, threads, seed
        )

    def make_model(self, dataset: Dataset, plan: TuningPlan, lease: Lease) -> None:
        if not self.run.start.exists():
            self._first_model(dataset).save(self.run.start)
        TransferStages(self.run, plan, self.execution, self.rounds, lease).make_model(dataset)

    def measure(self, dataset: Dataset, plan: TuningPlan) -> Settings:
        if (cache := self.run.folder / CACHE_FOLDER).exists():
            cache.delete()
        model = Model.load(self.run.model)
        net, passes = model.architecture, topped_up_rows(dataset, plan.rare) + dataset.rows("validation")
        unscored: Settings = {
            "accuracy": None,
            "macro_f1": None,
            "recall": {},
            "confusion": None,
            "rmse": None,
        }
        return {
            "digest": model.digest,
            **self.held_out_scores(dataset, unscored),
            "rounds": plan.rounds,
            "flops": passes * net.forward_flops + plan.flops([plan.tail(net)] if plan.thaw else []),
            "forward_flops": net.forward_flops,
            "unpruned_forward_flops": net.forward_flops,
            "dropped": dropped_workers(self.run),
        }

    def workload(self) -> Workload:
        raise HowdahError("--dry-run cannot estimate a run with --from; leave out one of them.")

    @cached_property
    def _start(self) -> Model:
        """Its head is dropped at once, since a published one can be most of the memory."""
        start = load_start(str(self.starting.from_))
        if start.screening:
            raise HowdahError(f"{self.starting.from_} takes screened images; start from another model.")
        return with_new_head(start, start.classes, start.preparation)

    def _first_model(self, dataset: Dataset) -> Model:
        return with_new_head(self._start, dataset.classes, dataset.preparation)

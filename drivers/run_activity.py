"""What `train` and `pretrain` share on accelerometer logs: packing them into the run, and sizing rounds."""

from dataclasses import dataclass

from howdah.drivers.run_setup import Planned, RunSetup
from howdah.lib.activity.dataset import ActivityDataset
from howdah.lib.activity.training_options import ActivityNetOptions, ActivityOptions
from howdah.lib.storage import Location


@dataclass(frozen=True)
class ActivitySetup(RunSetup[ActivityDataset, Planned]):
    kind = "activity"
    version = 3
    shaping_execution = ("workers",)

    packing: ActivityOptions
    net: ActivityNetOptions

    def open_dataset(self, location: Location) -> ActivityDataset:
        return ActivityDataset.open(location)

    def fingerprint(self) -> str:
        from howdah.lib.logs.sources import LogSource

        return LogSource.open(self.source, *self.packing.parts()[1:]).fingerprint()

    def pack_into(self, draft: Location) -> None:
        from howdah.drivers.pack_activity import pack

        pack(self.source, draft, *self.packing.parts(), self.execution, home=self.run.data)

"""A run's folder. docs/training.md gives the format."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from howdah.lib.errors import DamagedFileError, HowdahError
from howdah.lib.nets.model_file import MODEL_FILE
from howdah.lib.options import flag_name
from howdah.lib.storage import Location
from howdah.lib.storage.location import HIDDEN

VERSION_KEY, VERSION = "howdah_run", 3


class Run:
    def __init__(self, folder: Location) -> None:
        self.folder = folder
        self.work = folder / f"{HIDDEN}work"
        self.data = folder / "data"
        self.checkpoints = folder / "checkpoints"
        self.model = folder / MODEL_FILE
        self.start = folder / "start.safetensors"  # where training begins, if a seed alone cannot give that
        self.result = folder / "result.json"
        self._stages = folder / "stages"
        self._settings = folder / "settings.json"
        self._metrics = folder / "metrics.jsonl"

    @property
    def unpruned(self) -> "Run":
        """The checkpoints, metrics and model of the rounds before pruning."""
        return Run(self.folder / "unpruned")

    def stage(self, name: str) -> "Run":
        """Rounds that have checkpoints, metrics and a model of their own."""
        return Run(self._stages / name)

    @property
    def cut_model(self) -> Location:
        return self.unpruned.folder / "cut.safetensors"

    def settings(self) -> dict[str, Any] | None:
        """None for a run that has not begun. A folder that holds anything else is refused."""
        if not self.folder.exists() or (self.folder.status().is_folder and self._is_empty()):
            return None
        stored = self._read_settings() if self._settings.exists() else None
        if not isinstance(stored, dict) or VERSION_KEY not in stored:
            raise HowdahError(f"{self.folder} exists and is not a run: name a new or empty folder.")
        if stored[VERSION_KEY] > VERSION:
            raise HowdahError(f"The run {self.folder} was made by a newer howdah: upgrade howdah.")
        return stored

    def begin(self, settings: dict[str, Any], version: int) -> None:
        """`version` is the lowest format that can hold the run."""
        self._settings.write_json({VERSION_KEY: version, **settings})

    def refuse_changes(self, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
        changed = [name for name in now if before.get(name) != now[name]]
        if changed:
            began, asked = (
                ", ".join(_spelt(name, each.get(name)) for name in changed) for each in (before, now)
            )
            raise HowdahError(
                f"The run {self.folder} began with {began}, not {asked}: "
                "repeat its settings to resume it, or name a new folder."
            )

    def write_metrics(self, history: Iterable[dict[str, Any]]) -> None:
        with suppress(FileExistsError):
            self._metrics.write("".join(json.dumps(record) + "\n" for record in history).encode())

    def metrics(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self._metrics.read().splitlines()]

    def sweep(self) -> None:
        """Remove the drafts of a driver that was killed. Call it only while holding the lease."""
        stages = [self.stage(entry.name) for entry in self._stages.list()] if self._stages.exists() else []
        runs = self, self.unpruned, *stages
        for folder in (each for run in runs for each in (run.folder, run.checkpoints)):
            with suppress(FileNotFoundError):
                for name in [entry.name for entry in folder.list()]:
                    if name.startswith(HIDDEN) and name != self.work.name:
                        (folder / name).delete()

    def _is_empty(self) -> bool:
        return all(entry.name.startswith(".") for entry in self.folder.list())

    def _read_settings(self) -> Any:
        try:
            return self._settings.read_json()
        except ValueError as error:
            raise DamagedFileError(f"{self._settings} is damaged: name a new folder for the run.") from error


def _spelt(name: str, value: Any) -> str:
    values = value if isinstance(value, list) else [] if value is None else [value]
    return " ".join(f"{flag_name(name)} {each}" for each in values) or f"the default {flag_name(name)}"

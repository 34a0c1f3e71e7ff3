"""Checks for a run that begins from another model."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from howdah.drivers.run_setup import RunSetup, Settings
from howdah.lib.errors import HowdahError
from howdah.lib.nets.model_file import MODEL_FILE
from howdah.lib.rounds.run import Run
from howdah.lib.storage import Location


def check_start(setup: RunSetup[Any, Any], named: str | None, digest: Callable[[], str | None]) -> None:
    """For --from. A run that has its own copy needs neither the file nor the hub again."""
    if named is None:
        return
    run, start = setup.run, Location.parse(named)
    if not (stored := run.settings()):
        require_same_split(setup, start)
    elif (start.exists() or not run.start.exists()) and digest() != stored["plan"].get("start_digest"):
        raise HowdahError(
            f"The run {run.folder} began from another model than {named} now holds; "
            "name a new folder for the run."
        )


def require_same_split(setup: RunSetup[Any, Any], model: Location) -> None:
    """Another seed would split the model's own source anew, and hold out what it was trained on."""
    earlier = settings_behind(model)
    if (
        not earlier
        or not setup.needs_packing
        or (seed := earlier["asked"]["seed"]) == (setup.execution.seed or 0)
    ):
        return
    if setup.fingerprint() == earlier["source_digest"]:
        raise HowdahError(
            f"{model} learnt from {setup.source} as --seed {seed} split it, so another split would score it "
            f"on what it has seen; give --seed {seed}, or the folder `data` in its run."
        )


def settings_behind(model: Location) -> Settings | None:
    """Of the run that is, or directly holds, the model."""
    with suppress(HowdahError):  # not a run
        return Run(model.parent if model.name == MODEL_FILE else model).settings()
    return None

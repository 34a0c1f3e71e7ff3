"""Hidden working folders that go when their command ends or, if it is killed, when the next one starts."""

import getpass
import os
import re
import secrets
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import xxhash

from howdah.lib.errors import HowdahError, StoreUnavailableError
from howdah.lib.rounds.lease import LEASE, Lease, clear_up, leased
from howdah.lib.storage import Location
from howdah.lib.storage.location import HIDDEN

# Long, because a driver that is only cut off for a while should not lose its job to an unrelated command.
SECONDS_UNTIL_ABANDONED = 600


@contextmanager
def scratch_folder(
    parent: Location, kill_application: Callable[[str], None] = lambda _: None
) -> Iterator[Lease]:
    """Hold a new folder in `parent`, after clearing those that this user's dead commands left there."""
    prefix = f"{HIDDEN}scratch-{_tag(getpass.getuser())}-"
    work = parent / f"{prefix}{_machine()}-{os.getpid()}-{secrets.token_hex(4)}"
    with ExitStack() as held:
        try:
            lease = held.enter_context(leased(work, kill_application))
        except OSError as error:
            error.filename = str(parent)  # the hidden name would mean nothing to the user
            raise
        pattern = re.compile(re.escape(prefix) + r"(\w+)-(\d{1,9})-\w+")
        for found in filter(None, [pattern.fullmatch(entry.name) for entry in parent.list()]):
            # Another command may be clearing it too.
            with suppress(OSError):
                _clear_if_abandoned(parent / found[0], found[1], int(found[2]), kill_application)
        yield lease


@contextmanager
def drafted(destination: Location) -> Iterator[Location]:
    """Like `Location.staged`, but what a killed command leaves is cleared by the next."""
    with scratch_folder(destination.parent) as lease:
        draft = lease.folder / "draft"
        yield draft
        draft.rename(destination)


def private_folder(folder: Location) -> Location:
    """Make a local or hdfs:// folder that others cannot read, for copies of a user's data."""
    if folder.is_local:
        Path(folder.path).mkdir(mode=0o700)
    else:
        claim_folder(folder)
    return folder


def claim_folder(folder: Location) -> tuple[str, int]:
    """Make an hdfs:// folder for this user alone, unless it exists. Returns its owner and its mode."""
    from howdah.lib.storage.client import PassingFaultError
    from howdah.lib.storage.native import NativeClient

    try:
        return NativeClient(folder.origin.removeprefix("hdfs://")).claim_folder(folder.path)
    except PassingFaultError as fault:
        raise StoreUnavailableError(
            f"HDFS at {folder.origin} is not available ({fault}): try again."
        ) from fault


def _clear_if_abandoned(
    work: Location, machine: str, pid: int, kill_application: Callable[[str], None]
) -> None:
    if work.is_local:  # in a folder such as /tmp, anyone could have put a link under that name
        status = os.lstat(work.path)
        if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode):
            return
    if machine == _machine():
        if pid != os.getpid() and not _is_running(pid):
            clear_up(work, kill_application)
        return
    beats = work / LEASE if (work / LEASE).exists() else work
    if time.time() - beats.status().modified > SECONDS_UNTIL_ABANDONED:
        try:
            with leased(work, kill_application):  # it watches the heartbeat, so a wrong clock does no harm
                return
        except StoreUnavailableError:
            raise
        except HowdahError:
            return


def _is_running(pid: int) -> bool:
    import psutil  # only if another command's folder is found

    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def _machine() -> str:
    """Equal for processes that mean the same thing by a process number."""
    if sys.platform != "linux":
        return _tag(os.uname().nodename)
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    return _tag(f"{boot} {Path('/proc/self/ns/pid').readlink()} {os.getuid()}")


def _tag(text: str) -> str:
    return xxhash.xxh3_64_hexdigest(os.fsencode(text))[:12]

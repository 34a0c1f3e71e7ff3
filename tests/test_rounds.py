import itertools
import threading
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.rounds import QUICK, Adder, Crew

from howdah.lib.errors import ClusterError, HowdahError, StoreUnavailableError
from howdah.lib.rounds.checkpoints import Checkpoints, round_record
from howdah.lib.rounds.single_round import SingleRound, next_checkpoint
from howdah.lib.storage import Location


def as_jobs(folder, adder, slices=1):
    root = Location.parse(folder)
    checkpoints = Checkpoints(root / "checkpoints", adder.workers, adder.initial)
    checkpoint = checkpoints.latest()
    while not (position := checkpoint.position()).finished:
        single = SingleRound(adder.algorithm, checkpoint, root / f"round-{position.round}", slices)
        draft = next_checkpoint(single.folder)
        draft.folder.make_folder()
        names = [single.map(worker, lambda: None) for worker in range(adder.workers)]
        single.map(0, lambda: None)  # a speculative duplicate
        verdict, *_ = [single.reduce(index, names) for index in range(slices)]
        draft.write_position(position.after(round_record(verdict), verdict.last, slices))
        checkpoint = checkpoints.commit(draft)
    return checkpoint.shared(position)[0]


@settings(max_examples=12)
@given(
    workers=st.integers(1, 40), tasks=st.integers(1, 20), width=st.integers(3, 9000), slices=st.integers(1, 3)
)
def test_every_way_of_running_gives_the_same_bytes(tmp_path_factory, workers, tasks, width, slices):
    adder = Adder(workers, rounds=4, width=width)
    resident = Crew(tmp_path_factory.mktemp("resident"), adder).run([None] * tasks)
    np.testing.assert_allclose(resident, adder.expected(), rtol=1e-5)
    assert resident.tobytes() == as_jobs(tmp_path_factory.mktemp("jobs"), adder, slices).tobytes()


@pytest.fixture(scope="module")
def adder():
    return Adder(workers=5, rounds=40, pause=0.003)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, adder):
    return as_jobs(tmp_path_factory.mktemp("undisturbed"), adder).tobytes()


def from_round(number, action):
    """A hook that calls `action` at every call to the store, once a file of that round is touched."""
    reached = threading.Event()

    def hook(method, path, *rest):
        if f"round-{number}-" in f"{path}{rest[:1]}":
            reached.set()
        if reached.is_set():
            action(method, path, *rest)

    return hook


def test_a_task_dies(tmp_path, adder, undisturbed, caplog):
    dead = from_round(20, lambda *_: threading.Event().wait(30))
    assert Crew(tmp_path, adder).run([None, dead, None]).tobytes() == undisturbed
    assert "stopped answering" in caplog.text


def test_a_frozen_task_wakes_in_a_deleted_shift(tmp_path, undisturbed, adder, caplog):
    thawed = threading.Event()
    frozen = from_round(10, lambda *_: thawed.wait())

    def thaw(done, _):
        if done > 15:
            thawed.set()

    assert Crew(tmp_path, adder).run([frozen, None], thaw).tobytes() == undisturbed
    assert "stopped answering" in caplog.text


def test_a_task_hangs_while_its_heart_beats(tmp_path, adder, undisturbed, caplog):
    def hang(assignment):
        if assignment.round == 7:
            threading.Event().wait(30)
        return adder.map(assignment)

    result = Crew(tmp_path, adder).run([None, None], algorithms={1: replace(adder.algorithm, map=hang)})
    assert result.tobytes() == undisturbed
    assert "stopped making progress" in caplog.text


@pytest.mark.parametrize(
    ("harm", "complaint"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:-100]), "could not read or write"),
        (
            lambda file: file.write_bytes(file.read_bytes().replace(b"\x3f", b"\x3e")),
            "could not read or write",
        ),
    ],
)
def test_a_round_file_is_harmed(tmp_path, adder, undisturbed, caplog, harm, complaint):
    harmed = []

    def hook(method, path, *_):
        if "round-12-sum" in path and method == "read" and not harmed and Path(path).exists():
            harmed.append(path)
            harm(Path(path))

    assert Crew(tmp_path, adder).run([hook, None]).tobytes() == undisturbed
    assert complaint in caplog.text


def test_a_round_file_vanishes(tmp_path, adder, undisturbed, caplog):
    def hook(method, path, *_):
        if "shift-1/round-12-" in path and method in ("read", "status"):
            raise FileNotFoundError(path)

    assert Crew(tmp_path, adder).run([hook, None]).tobytes() == undisturbed
    assert "waiting for each other" in caplog.text


def test_nobody_expires_while_the_store_is_down(tmp_path, adder, undisturbed, caplog):
    up = threading.Event()
    up.set()

    def outage(done, _):
        if done >= 10 and not outage.happened:
            outage.happened = True
            up.clear()
            threading.Timer(3 * QUICK.orphaned, up.set).start()

    outage.happened = False
    hook = lambda *_: up.wait()  # noqa: E731
    assert Crew(tmp_path, adder).run([hook, hook], outage, driver_hook=hook).tobytes() == undisturbed
    assert outage.happened
    assert not caplog.text


def test_calls_fail_now_and_then(tmp_path, adder, undisturbed, caplog):
    calls = itertools.count(1)

    def flaky(method, path, *_):
        if "round-" in path and method == "read" and next(calls) % 90 == 0:
            raise StoreUnavailableError("gone")

    assert Crew(tmp_path, adder, checkpoint_seconds=0).run([flaky, None]).tobytes() == undisturbed
    assert "could not read or write" in caplog.text


@pytest.mark.parametrize("file", ["/round-", "/checkpoint-"])
def test_a_lasting_fault_reaches_the_user(tmp_path, adder, file):
    def full(method, path, *rest):
        if method == "rename" and file in rest[0]:
            raise OSError("No space left on device")

    with pytest.raises(HowdahError, match="No space"):
        Crew(tmp_path, adder).run([full, None])


def test_losing_every_task_fails_the_job(tmp_path, adder):
    with pytest.raises(ClusterError, match="Every task"):
        Crew(tmp_path, adder).run([from_round(3, lambda *_: threading.Event().wait(30)) for _ in range(2)])


def test_a_late_task_joins(tmp_path, adder, undisturbed):
    crew, ran = Crew(tmp_path, adder, checkpoint_seconds=1000), set()

    def late_map(assignment):
        ran.add(assignment.worker)
        return adder.map(assignment)

    def arrive(done, _):
        if len(crew.threads) == 1:
            crew.start_task(algorithm=replace(adder.algorithm, map=late_map))

    assert crew.run([None], arrive).tobytes() == undisturbed
    assert ran == {2, 3, 4}


def test_a_damaged_checkpoint_gives_way_to_the_one_before(tmp_path, adder, undisturbed, caplog):
    def stop(done, _):
        if done >= 25:
            raise KeyboardInterrupt

    crew = Crew(tmp_path, adder)
    with pytest.raises(KeyboardInterrupt):
        crew.run([None, None], stop)
    older, newest = sorted((tmp_path / "checkpoints").iterdir())
    (newest / "shared-0").write_bytes(b"")
    assert crew.checkpoints.latest().position().round == int(older.name)
    assert "is damaged" in caplog.text
    assert Crew(tmp_path, adder).run([None] * 3).tobytes() == undisturbed


def test_tasks_leave_and_nothing_is_left(tmp_path, adder):
    crew, counts = Crew(tmp_path, adder), []
    crew.run([None] * 3, lambda *_: counts.append(len(list(tmp_path.glob("session/shift-*/round-*")))))
    for thread in crew.threads:
        thread.join(5)
    assert not any(thread.is_alive() for thread in crew.threads)
    assert [path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("*/*")] == [
        "checkpoints/00000040"
    ]
    assert 0 < max(counts) <= 4 * (5 + 3)
    assert [record["round"] for record in crew.history] == list(range(1, 41))


def test_tasks_exit_when_the_driver_falls_silent(tmp_path):
    crew = Crew(tmp_path, Adder(2, 10))
    (tmp_path / "session/beats").mkdir(parents=True)
    (tmp_path / "session/beats/driver~7~0~0").touch()
    crew.start_task()
    time.sleep(QUICK.orphaned / 4)
    assert crew.threads[0].is_alive()
    crew.threads[0].join(20)
    assert not crew.threads[0].is_alive()


def test_traffic_for_each_task_does_not_grow_with_workers(tmp_path_factory):
    # A busy machine must not pass for a fault: a replayed round is read, and counted, again.
    patient = QUICK._replace(silence=60, stall=60, gather=60, orphaned=60)

    def busiest(workers):
        read = Counter()

        def counter(task):
            def hook(method, path, *span):
                if method == "read" and "round-0-" in path and Path(path).exists():
                    read[task] += span[1]

            return hook

        crew = Crew(tmp_path_factory.mktemp("run"), Adder(workers, 1, width=1_000_000), 1000, patient)
        crew.run([counter(task) for task in range(workers)])
        return max(read.values()) / 4_000_000

    assert 1 < busiest(4) < 2
    assert 1 < busiest(32) < 2.5

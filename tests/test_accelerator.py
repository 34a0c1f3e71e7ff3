"""The compiler and both engines against the integer reference, and the cycle model against the RTL."""

from dataclasses import replace

import numpy as np
import pytest
from support.integer_nets import random_model

from howdah.lib.accelerator.control import Pool, Rounding
from howdah.lib.accelerator.cycles import predicted_cycles
from howdah.lib.accelerator.design import Design, Memory
from howdah.lib.accelerator.plan import plan_stages
from howdah.lib.accelerator.program import compile_model
from howdah.lib.accelerator.simulation import RtlMachine, Stalls
from howdah.lib.accelerator.stages import stages_of
from howdah.lib.errors import HowdahError
from howdah.lib.integer import reference
from howdah.lib.nets.catalogue import Builder, build_architecture

# Several planes to a slab, and several slices. Their buffers are small, so that most maps need many tiles.
WIDE, NARROW = Design(12, 4, 64, 256), Design(2, 8, 64, 256)
SEEDS = range(60)

pytestmark = pytest.mark.timeout(600, method="thread")  # a signal cannot end a wait inside a driver


def programs(design, seeds=SEEDS):
    """Fused as for users; and not, so that every layer reaches memory. One design needs one simulator."""
    for seed in seeds:
        model, pixels = random_model(seed, most_side=30, chain=True)
        for plain in (False, True):
            program = compile_model(model, design, fuse=not plain, fold=not plain)
            if program.plan.design == design:
                yield seed, program, pixels


def assert_every_stage_is_right(machine, pixels, seed):
    program, maps = machine.program, machine.program.plan.maps[1:]
    words = machine.run(program.input_words(pixels), range(maps[0].address, maps[-1].end))
    expected = reference.layer_integers(program.model, pixels)
    parts = np.split(words, np.cumsum([each.words for each in maps[:-1]]), axis=1)
    for index, (stage, part) in enumerate(zip(program.plan.stages, parts, strict=True)):
        np.testing.assert_array_equal(program.integers(part, index), expected[stage.name], f"{seed} {stage}")
    np.testing.assert_array_equal(parts[-1], program.output_words(expected[stage.name]))


def test_the_random_nets_hold_the_hard_cases():
    cases = list(programs(WIDE))
    control = np.concatenate([program.plan.control for _, program, _ in cases])
    assert len(cases) >= 100
    assert set(control["pool"]) == set(Pool) and set(control["rounding"]) == set(Rounding)
    assert set(control["column_turn"]) == {0, 1, 2} and set(control["mean_signed"]) == {0, 1}
    assert control["chunks"].max() > 1 and control["slabs"].max() > 2 and control["mean_shift"].max() > 0
    assert any(tiles.stop - tiles.start > 3 for _, each, _ in cases for tiles in each.plan.tiles[:1])
    ties = saturated = 0
    for _, program, pixels in cases[::2]:
        model, first = program.model, program.model.architecture.layers[0]
        sums = reference._sums(model, first, pixels.astype(np.int64) - model.mean)
        unit = 1 << model.shifts(first)
        ties += (2 * (sums % unit) == unit).sum()
        saturated += (np.abs(sums) > 256 * unit).sum()
    assert min(ties, saturated) > 10_000


@pytest.mark.parametrize("design", [WIDE, NARROW, Design(32, 32, 128, 256)], ids=str)
def test_opencl_equals_the_reference_on_every_layer(opencl, design):
    from howdah.lib.accelerator.opencl import OpenclMachine

    for seed, program, pixels in programs(design):
        assert_every_stage_is_right(OpenclMachine(program, opencl), pixels, seed)


def test_opencl_takes_more_images_than_fit_its_buffers(opencl, monkeypatch):
    from howdah.lib.accelerator import opencl as engine

    monkeypatch.setattr(engine, "BATCH_BYTES", 1)
    for seed, program, pixels in programs(WIDE, range(3)):
        assert_every_stage_is_right(engine.OpenclMachine(program, opencl), pixels, seed)


@pytest.mark.parametrize("design", [WIDE, NARROW], ids=str)
def test_the_rtl_equals_the_reference_on_every_layer_whatever_memory_does(verilator, design):
    for seed, program, pixels in programs(design):
        memory = Memory(design.p_num / (1, 1, 3)[seed % 3], latency=(1, 7, 90, 300)[seed % 4])
        machine = RtlMachine(program, memory, Stalls((0, 0.3, 0.7, 0.1, 0)[seed % 5], seed))
        assert_every_stage_is_right(machine, pixels[2:], seed)


def test_stalls_slow_the_rtl_and_a_tile_must_wait_for_its_input(verilator):
    """So the bench's stalls and late writes are real, and the test above could fail."""
    _, program, pixels = next(programs(WIDE))
    calm, stalled = (RtlMachine(program, Memory(4, 200), Stalls(share)) for share in (0, 0.7))
    for machine in (calm, stalled):
        assert_every_stage_is_right(machine, pixels[:1], 0)
    assert stalled.cycles[0] > 1.1 * calm.cycles[0]
    hasty = program.memory.copy()
    hasty.reshape(-1)[: program.plan.control.nbytes].view(program.plan.control.dtype)["waits_for"] = 0
    with pytest.raises(AssertionError):
        assert_every_stage_is_right(RtlMachine(replace(program, memory=hasty), Memory(4, 200)), pixels, 0)


@pytest.mark.parametrize("design", [WIDE, NARROW], ids=str)
def test_the_cycle_model_is_within_5_percent(verilator, design):
    for seed, program, pixels in programs(design, range(100, 120)):
        memory = Memory(design.p_num / (1, 2)[seed % 2], latency=(20, 60, 120)[seed % 3])
        assert_every_stage_is_right(machine := RtlMachine(program, memory), pixels[:1], seed)
        assert predicted_cycles(program.plan, memory) == pytest.approx(machine.cycles[0], rel=0.05), seed


def chain_with(kind, **attributes):
    net = Builder((16, 16, 3))
    net.conv("first", 8)
    net.conv("second", 8)
    net.add("odd one", kind, *attributes.pop("inputs", ()), **attributes)
    return net.finish()


@pytest.mark.parametrize(
    ("net", "words"),
    [
        (build_architecture("resnet18", (32, 32, 3), 2), "'layer1.0.add', a residual sum"),
        (chain_with("max_pool", kernel=3, stride=2), "'odd one', a 3×3 max-pool with stride 2"),
        (chain_with("relu", inputs=["first"]), "'odd one', a branch"),
    ],
)
def test_an_unsupported_layer_is_refused_by_name(net, words):
    with pytest.raises(HowdahError, match=words):
        stages_of(net)


def test_buffers_grow_to_fit_a_layer_up_to_a_limit():
    net = build_architecture("vgg16", (64, 64, 3), 2)
    # 512 channels: 128 slabs of 4 rows by 4 columns, and 3 steps for each.
    assert plan_stages(stages_of(net), Design(4, 4, 16, 16)).design == Design(4, 4, 1024, 512)
    huge = Builder((1024, 1024, 3))
    huge.conv("first", 4)
    huge.add("mean", "global_mean_pool")
    with pytest.raises(HowdahError, match="'mean' is too large"):
        plan_stages(stages_of(huge.finish()), WIDE)

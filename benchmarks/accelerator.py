"""The accelerator in simulation: its cycles on the published widths, its cycle model, and a real model.

python benchmarks/accelerator.py published
python benchmarks/accelerator.py cycle-model [--seed N]
python benchmarks/accelerator.py real INT8_MODEL IMAGES
"""

import argparse
import time
import timeit
from dataclasses import replace
from pathlib import Path

import numpy as np

from howdah.lib.accelerator.cycles import predicted_cycles
from howdah.lib.accelerator.design import Memory
from howdah.lib.accelerator.opencl import OpenclMachine, find_device
from howdah.lib.accelerator.options import DesignOptions, MemoryOptions
from howdah.lib.accelerator.program import compile_model
from howdah.lib.accelerator.simulation import RtlMachine, Stalls
from howdah.lib.images.decoding import load_image
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.integer.engine import Engine
from howdah.lib.integer.model import IntegerModel
from howdah.lib.integer.quantising import quantise
from howdah.lib.integer.reference import layer_integers
from howdah.lib.nets.catalogue import Builder, build_architecture
from howdah.lib.nets.model import Model
from howdah.lib.nets.weights import Layout
from howdah.lib.storage import Location

PUBLISHED_WIDTHS = (32, 32, 64, 64, 128, 128, 128, 160, 160, 160, 96, 96, 96)
PUBLISHED_OPERATIONS_A_CYCLE = 6.04e9 / 5.16e6
ARRAYS = [(32, 16), (8, 4), (4, 8)]


def with_random_weights(net, random):
    """The model in int8, and an image of noise. Cycles depend on neither."""
    classes = tuple(map(str, range(net.layers[-1].width)))
    channels = net.input_shape[-1]
    preparation = ImagePreparation(*net.input_shape, "crop")
    model = Model(net, Layout(net).initial(0), classes, preparation, (128.0,) * channels, (64.0,) * channels)
    pixels = random.integers(256, size=(1, *net.input_shape), dtype=np.uint8)
    return quantise(model, [pixels]), pixels


def check_every_stage(machine, pixels):
    """Returns how many integers were compared with the reference."""
    program, maps = machine.program, machine.program.plan.maps[1:]
    words = machine.run(program.input_words(pixels), range(maps[0].address, maps[-1].end))
    expected, count = layer_integers(program.model, pixels), 0
    for index, part in enumerate(np.split(words, np.cumsum([each.words for each in maps[:-1]]), axis=1)):
        found = program.integers(part, index)
        np.testing.assert_array_equal(found, expected[program.plan.stages[index].name])
        count += found.size
    return count


def published(_):
    net, widths = build_architecture("vgg16", (224, 224, 3), 3), iter(PUBLISHED_WIDTHS)
    layers = (replace(each, width=next(widths)) if each.kind == "conv" else each for each in net.layers)
    model, pixels = with_random_weights(replace(net, layers=tuple(layers)), np.random.default_rng(0))
    operations, usual = model.architecture.forward_flops, MemoryOptions().memory
    print(f"{operations / 1e9:.3f} GOP")
    for memory, fold in [(usual, True), (usual, False), (Memory(8, 120), True)]:
        program = compile_model(model, DesignOptions().design, fold=fold)
        machine, started = RtlMachine(program, memory), time.monotonic()
        check_every_stage(machine, pixels)
        (cycles,) = machine.cycles
        print(
            f"{memory}, {fold=}: {cycles:,} cycles (predicted {predicted_cycles(program.plan, memory):,}), "
            f"{operations / cycles:,.0f} operations a cycle, "
            f"{operations / cycles / PUBLISHED_OPERATIONS_A_CYCLE:.2f}× the published, "
            f"{operations / cycles / 2 / program.plan.design.multipliers:.1%} busy; "
            f"{time.monotonic() - started:.0f} s"
        )


def random_chain(random):
    net = Builder((*map(int, random.integers(12, 100, 2)), int(random.choice([1, 3, 3]))))
    for number in range(random.integers(2, 7)):
        kernel, stride = int(random.choice([1, 3, 3, 3, 5])), int(random.choice([1, 1, 1, 2]))
        net.conv(f"conv{number}", int(random.integers(4, 100)), kernel, stride=stride, bias=True)
        net.add(f"relu{number}", "relu")
        if random.random() < 0.5:
            net.halve(f"pool{number}")
    net.add("pool", str(random.choice(["global_max_pool", "global_mean_pool"])))
    net.add("head", "dense", width=int(random.integers(2, 100)), bias=True)
    return net.finish()


def cycle_model(arguments):
    random, errors = np.random.default_rng(arguments.seed), []
    for number in range(arguments.nets):
        model, pixels = with_random_weights(random_chain(random), random)
        p_ch, p_num = ARRAYS[number % len(ARRAYS)]
        memory = Memory(p_num * random.choice([0.25, 0.5, 0.8, 1, 1]), int(random.choice([10, 30, 60, 150])))
        program = compile_model(model, DesignOptions(p_ch=p_ch, p_num=p_num).design)
        check_every_stage(machine := RtlMachine(program, memory), pixels)
        errors.append(predicted_cycles(program.plan, memory) / machine.cycles[0] - 1)
        print(f"{p_ch:3} × {p_num:2} {memory.bytes_per_cycle:5.1f} B {memory.latency:4}", end=" ")
        print(f"{machine.cycles[0]:11,} cycles {errors[-1]:+7.2%}", flush=True)
    print(f"Error: median {np.median(np.abs(errors)):.2%}, worst {np.abs(errors).max():.2%}")


def real(arguments):
    model = IntegerModel.load(Location.parse(arguments.model))
    files = sorted(Path(arguments.images).rglob("*.jpg"))
    chosen = files[:: len(files) // arguments.count][: arguments.count]
    pixels = np.stack([load_image(each.read_bytes(), model.preparation) for each in chosen])
    for fuse in (True, False):
        program = compile_model(model, DesignOptions().design, fuse)
        rtl = RtlMachine(program, MemoryOptions().memory, Stalls(0 if fuse else 0.2))
        for machine in (OpenclMachine(program, find_device()), rtl):
            count = check_every_stage(machine, pixels)
            print(f"{machine.device}, {fuse=}: all {count:,} integers are right. Cycles: {machine.cycles}")
    program = compile_model(model, DesignOptions().design)
    opencl, runtime = OpenclMachine(program, find_device()), Engine(model, threads=2)
    for name, run in {
        "OpenCL": lambda: opencl.run(program.input_words(pixels), range(program.plan.words)[-1:]),
        "ONNX Runtime": lambda: runtime.probabilities(pixels),
    }.items():
        print(f"{name}: {min(timeit.repeat(run, number=1, repeat=5)) / len(pixels) * 1e3:.1f} ms an image")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    commands.add_parser("published").set_defaults(run=published)
    (command := commands.add_parser("cycle-model")).set_defaults(run=cycle_model)
    command.add_argument("--seed", type=int, default=1)
    command.add_argument("--nets", type=int, default=60)
    (command := commands.add_parser("real")).set_defaults(run=real)
    command.add_argument("model")
    command.add_argument("images")
    command.add_argument("--count", type=int, default=3)
    parsed = parser.parse_args()
    parsed.run(parsed)

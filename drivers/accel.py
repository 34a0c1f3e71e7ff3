"""`howdah accel`: run an int8 model on the accelerator, write its Verilog, or choose its size."""

import csv
import io
import json
import time
from dataclasses import asdict, astuple, dataclass, fields
from typing import Any

import numpy as np

from howdah.drivers.predict import Accelerated, predict
from howdah.drivers.scoring_accelerated import require_int8
from howdah.lib.accelerator.cycles import predicted_cycles
from howdah.lib.accelerator.exploring import Choice, filling_widths, sweep
from howdah.lib.accelerator.fpgas import FPGAS
from howdah.lib.accelerator.options import AcceleratorChoice, DesignOptions, FpgaOptions, MemoryOptions
from howdah.lib.accelerator.program import compile_model
from howdah.lib.accelerator.simulation import Stalls, as_hex, memory_words, run_files, source_files
from howdah.lib.errors import HowdahError
from howdah.lib.extras import require_extra
from howdah.lib.integer import reference
from howdah.lib.integer.model import ImageModel, IntegerModel, load_image_model
from howdah.lib.nets.architecture import Architecture
from howdah.lib.nets.model_file import model_kind
from howdah.lib.nets.weights import Layout
from howdah.lib.options import refuse_unknown
from howdah.lib.scratch import drafted
from howdah.lib.storage import Location, Place


@dataclass(frozen=True)
class Written:
    folder: str
    files: list[str]
    design: dict[str, int]
    multipliers: int
    operations: int  # for one image, like `predicted_cycles`
    predicted_cycles: int
    digest: str
    seconds: float


@dataclass(frozen=True)
class Explored:
    folder: str
    fpga: str
    clock: float
    best: dict[str, Any]
    multiple: int  # for `compress`
    widths: dict[str, int]  # by convolution, the widest at or below its own that fills the best array
    operations: int
    choices: list[dict[str, Any]]
    seconds: float


def accel_run(model: Place, data: Place, destination: Place, **options: Any) -> Accelerated:
    """`predict`, on OpenCL unless `engine` is "rtl"."""
    result = predict(model, data, destination, engine=AcceleratorChoice.take_from(options).engine, **options)
    assert isinstance(result, Accelerated)
    return result


def accel_verilog(model: Place, destination: Place, **options: Any) -> Written:
    """Write a new folder. The options are `DesignOptions` and, for the test bench, `MemoryOptions`."""
    started, target = time.monotonic(), Location.parse(destination)
    design, memory = DesignOptions.take_from(options).design, MemoryOptions.take_from(options).memory
    refuse_unknown(options)
    target.require_free()
    require_extra("amaranth", "accel", "`howdah accel verilog`")
    program = compile_model(require_int8(_image_model(model), model), design)
    plan, net = program.plan, program.model.architecture
    noise = np.random.default_rng(0).integers(256, size=(1, *net.input_shape), dtype=np.uint8)
    answer = range(plan.maps[-1].address, plan.maps[-1].end)
    texts = {
        **source_files(plan.design, memory_words(program)),
        **run_files(program, program.input_words(noise), answer, memory, Stalls()),
        "expected.hex": as_hex(program.output_words(reference.integers(program.model, noise))),
        "program.json": json.dumps(program.listing()),
    }
    files = {name: text.encode() for name, text in texts.items()} | {"memory.bin": program.memory.tobytes()}
    _write_folder(target, files)
    return Written(
        folder=str(target),
        files=sorted(files),
        design=asdict(plan.design),
        multipliers=plan.design.multipliers,
        operations=net.forward_flops,
        predicted_cycles=predicted_cycles(plan, memory),
        digest=program.model.digest,
        seconds=time.monotonic() - started,
    )


def accel_explore(model: Place, destination: Place, **options: Any) -> Explored:
    """Write a new folder with the choices, for a float or an int8 model. The options are `FpgaOptions`."""
    from howdah.lib.accelerator.plot import choices_plot

    started, target, chosen = time.monotonic(), Location.parse(destination), FpgaOptions.take_from(options)
    refuse_unknown(options)
    target.require_free()
    limits = {name: getattr(chosen, name) for name in ("multipliers", "ram_blocks", "clock")}
    fpga = FPGAS[chosen.fpga]._replace(**{name: value for name, value in limits.items() if value})
    net = _as_int8(_image_model(model))
    choices = sweep(net, fpga, chosen.memory)
    table = io.StringIO()
    csv.writer(table).writerows([[each.name for each in fields(Choice)], *map(astuple, choices)])
    _write_folder(
        target, {"choices.csv": table.getvalue().encode(), "choices.png": choices_plot(choices, fpga)}
    )
    best = DesignOptions(p_ch=choices[0].p_ch, p_num=choices[0].p_num).design
    return Explored(
        folder=str(target),
        fpga=chosen.fpga,
        clock=fpga.clock,
        best=asdict(choices[0]),
        multiple=best.filling_width,
        widths=filling_widths(net, best),
        operations=net.forward_flops,
        choices=list(map(asdict, choices)),
        seconds=time.monotonic() - started,
    )


def _image_model(model: Place) -> ImageModel:
    if model_kind(source := Location.parse(model)) != "images":
        raise HowdahError(f"The accelerator runs models of images, and {source} is not one.")
    return load_image_model(source)


def _as_int8(model: ImageModel) -> Architecture:
    """The net that quantisation would leave."""
    if isinstance(model, IntegerModel):
        return model.architecture
    from howdah.lib.features.rewriting import fold_every_norm

    return fold_every_norm(model.architecture, Layout(model.architecture).views(model.weights))[0]


def _write_folder(target: Location, files: dict[str, bytes]) -> None:
    target.parent.make_folder()
    with drafted(target) as draft:
        draft.make_folder()
        for name, content in files.items():
            (draft / name).write(content)

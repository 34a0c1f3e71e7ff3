"""`howdah accel`."""

from typing import Any

import click

from howdah.cli.options import json_option, options_from
from howdah.cli.output import show
from howdah.cli.predict import predicted_sentence
from howdah.lib.accelerator.options import AcceleratorChoice, DesignOptions, FpgaOptions, MemoryOptions
from howdah.lib.execution import Execution
from howdah.lib.scoring.options import ScoringOptions

MOST_CHOICES_SHOWN = 8


@click.group("accel")
def command() -> None:
    """Run an int8 model on the accelerator, write its Verilog, or choose its size.

    \b
    Example:
      howdah accel explore tuned/ choices/ --fpga ecp5-85f
      howdah accel run small/ photos/ answers.csv --engine rtl
      howdah accel verilog small/ hardware/
    """


@command.command("run")
@click.argument("model")
@click.argument("data")
@click.argument("destination", metavar="DST")
@options_from(AcceleratorChoice, DesignOptions, MemoryOptions, ScoringOptions, Execution)
@json_option
def run(model: str, data: str, destination: str, as_json: bool, **options: Any) -> None:
    """Write what `predict` writes, computed by the OpenCL kernels or by the RTL under Verilator.

    MODEL is an int8 model, from `howdah compress`. The RTL also counts its cycles.

    \b
    Examples:
      howdah accel run small/ photos/ answers.csv
      howdah accel run small/ frame.jpg answer.csv --engine rtl --p-ch 8 --p-num 4
    """
    from howdah.drivers.accel import accel_run

    result = accel_run(model, data, destination, **options)
    show(result, as_json, predicted_sentence(result))


@command.command("verilog")
@click.argument("model")
@click.argument("destination", metavar="DST")
@options_from(DesignOptions, MemoryOptions)
@json_option
def verilog(model: str, destination: str, as_json: bool, **options: Any) -> None:
    """Write the Verilog, the int8 MODEL's memory image and a test bench into the new folder DST.

    \b
    Example:
      howdah accel verilog small/ hardware/ --p-ch 4 --p-num 4
    """
    from howdah.drivers.accel import accel_verilog
    from howdah.lib.accelerator.simulation import BUILD

    result = accel_verilog(model, destination, **options)
    sentence = (
        f"Wrote {result.folder}: {result.multipliers:,} multipliers, and about {result.predicted_cycles:,} "
        "cycles an image. To test it, run there:\n"
        f"  {BUILD} -j 0 && obj_dir/Vbench"
    )
    show(result, as_json, sentence)


@command.command("explore")
@click.argument("model")
@click.argument("destination", metavar="DST")
@options_from(FpgaOptions)
@json_option
def explore(model: str, destination: str, as_json: bool, **options: Any) -> None:
    """Find the array that runs MODEL soonest on a device, and plot the choices in the new folder DST.

    MODEL may be in float, so that you learn which widths to compress it to.

    \b
    Examples:
      howdah accel explore tuned/ choices/ --fpga ecp5-85f --bandwidth 4
      howdah accel explore small/ choices/ --multipliers 1536
    """
    from howdah.drivers.accel import accel_explore

    result = accel_explore(model, destination, **options)
    row = "{p_ch:5} {p_num:6} {multipliers:12,} {ram_blocks:11,} {cycles:14,} {milliseconds:9.2f} {busy:5.0%}"
    flags = "--p-ch {p_ch} --p-num {p_num} --input-depth {input_depth}".format(**result.best)
    lines = [
        " P_ch  P_num  multipliers  RAM blocks         cycles        ms  busy",
        *(row.format(**each) for each in result.choices[:MOST_CHOICES_SHOWN]),
        f"Predicted for {result.fpga} at {result.clock:g} MHz. The best is {flags}.",
        f"To fill that array, use `howdah compress --multiple {result.multiple}`. "
        f"The widths that fill it, at or below the model's: {', '.join(map(str, result.widths.values()))}.",
        f"All {len(result.choices)} choices are in {result.folder}.",
    ]
    show(result, as_json, "\n".join(lines))

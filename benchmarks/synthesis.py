"""A small accelerator through Yosys and nextpnr, for an ECP5. It fails if the design misses the clock.

python benchmarks/synthesis.py FOLDER [--p-ch 4 --p-num 4 --fpga ecp5-45f]

The ports are left unconnected to pins: on a board they would join a memory controller inside the chip.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from howdah.lib.accelerator.fpgas import FPGAS, ram_blocks
from howdah.lib.accelerator.options import DesignOptions
from howdah.lib.accelerator.rtl.top import verilog_of

CELLS = {
    "TRELLIS_COMB": "LUTs",
    "TRELLIS_FF": "Flip-flops",
    "MULT18X18D": "Multipliers",
    "DP16KD": "RAM blocks",
}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("folder", type=Path)
parser.add_argument("--p-ch", type=int, default=4)
parser.add_argument("--p-num", type=int, default=4)
parser.add_argument("--fpga", default="ecp5-45f", choices=[name for name in FPGAS if "ecp5" in name])
arguments = parser.parse_args()
design, fpga = DesignOptions(p_ch=arguments.p_ch, p_num=arguments.p_num).design, FPGAS[arguments.fpga]
arguments.folder.mkdir(parents=True, exist_ok=True)
(arguments.folder / "accelerator.v").write_text(verilog_of(design))


def run(tool, *words):
    subprocess.run(
        [Path(sys.executable).with_name(f"yowasp-{tool}"), *words], cwd=arguments.folder, check=True
    )


run(
    "yosys",
    "-q",
    "-l",
    "yosys.log",
    "-p",
    "read_verilog accelerator.v; synth_ecp5 -top accelerator -json net.json",
)
run(
    "nextpnr-ecp5",
    *f"--{arguments.fpga[-3:-1]}k --speed 6 --out-of-context --freq {fpga.clock} --timing-allow-fail".split(),
    *["--json", "net.json", "--report", "report.json", "--quiet", "--log", "nextpnr.log"],
)
report = json.loads((arguments.folder / "report.json").read_text())
for cell, name in CELLS.items():
    print("{}: {used:,} of {available:,}".format(name, **report["utilization"][cell]))
print(f"Predicted: {design.multipliers} multipliers, {ram_blocks(design, fpga.block_shapes)} RAM blocks")
(achieved,) = (clock["achieved"] for clock in report["fmax"].values())
print(f"{achieved:.1f} MHz, against {fpga.clock:g}")
sys.exit(achieved < fpga.clock)

"""The compiler: an int8 model in, a memory image out. Also what the host does before and after a run."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from howdah.lib.accelerator.control import FIELDS, Pool, Rounding
from howdah.lib.accelerator.design import SUM_WORDS, Design
from howdah.lib.accelerator.maps import Words
from howdah.lib.accelerator.packing import packed_weights, zero_point
from howdah.lib.accelerator.plan import Plan, plan_stages
from howdah.lib.accelerator.stages import Stage, stages_of
from howdah.lib.arrays import Integers
from howdah.lib.images.decoding import Pixels
from howdah.lib.integer.model import IntegerModel


@dataclass(frozen=True, eq=False)
class Program:
    model: IntegerModel
    plan: Plan
    memory: Words  # all of it, before any image

    def input_words(self, pixels: Pixels) -> Words:
        """(n, H, W, C) as the first map. Its border is the mean, which the first layer takes for zero."""
        stage = self.plan.stages[0]
        count, height, width, channels = pixels.shape
        border, layer = stage.border, stage.layers[0]
        framed = np.empty((count, height + 2 * border, width + 2 * border, channels), np.uint8)
        framed[:] = self.model.mean
        framed[:, border : border + height, border : border + width] = pixels
        if stage.is_folded:
            under = sliding_window_view(framed, layer.kernel, axis=1)[:, :: layer.stride]
            framed = under.reshape(count, *stage.source)
        return self.plan.maps[0].packed(framed)

    def output_words(self, integers: Integers) -> Words:
        """What the last map holds, when the net's answer is (n, classes)."""
        stage, zero = self.plan.stages[-1], zero_point(self.model, self.plan.stages[-1].name)
        if stage.keeps_sums:
            stored = integers.astype("<i4")[..., None].view(np.uint8).swapaxes(1, 2)[:, None]
            return self.plan.maps[-1].packed(stored)
        return self.plan.maps[-1].packed((integers + zero).astype(np.uint8)[:, None, None], zero)

    def integers(self, words: Words, index: int = -1) -> Integers:
        """A stage's output, as the reference has it. `words` are those of its map, for each image."""
        stage, stored = self.plan.stages[index], self.plan.maps[1:][index].unpacked(words)
        if stage.keeps_sums:
            sums = np.ascontiguousarray(stored.reshape(len(words), SUM_WORDS, -1).swapaxes(1, 2))
            return sums.view("<i4")[..., 0].astype(np.int64)
        shape = self.model.architecture.shapes[stage.name]
        return stored.reshape(len(words), *shape).astype(np.int64) - zero_point(self.model, stage.name)

    def listing(self) -> dict[str, Any]:
        """The program as JSON, for people and for a host's driver."""
        plan = self.plan
        stages = [
            {
                "layers": [layer.name for layer in stage.layers],
                "kernel": stage.kernel,
                "stride": stage.stride,
                "folded": stage.is_folded,
                "shifts": self._shifts(stage),
                "input": vars(plan.maps[index]),
                "output": vars(plan.maps[index + 1]) | {"zero": zero_point(self.model, stage.name)},
                "control_words": plan.control[plan.tiles[index]].tolist(),
            }
            for index, stage in enumerate(plan.stages)
        ]
        return {
            "design": vars(plan.design),
            "digest": self.model.digest,
            "classes": self.model.classes,
            "score_units": self.model.score_units.tolist(),
            "preparation": self.model.preparation.to_json(),
            "mean": self.model.mean,
            "fields": list(FIELDS),
            "stages": stages,
        }

    def _shifts(self, stage: Stage) -> list[int]:
        rounds = stage.layers[0].name in self.model.kernels and not stage.keeps_sums
        return self.model.shifts(stage.layers[0]).tolist() if rounds else []


def compile_model(model: IntegerModel, design: Design, fuse: bool = True, fold: bool = True) -> Program:
    """`fuse` and `fold` are those of `stages_of`."""
    plan = plan_stages(stages_of(model.architecture, fuse, fold), design)
    memory = np.zeros((plan.words, design.p_num), np.uint8)
    for stage, tiles, address, output in zip(
        plan.stages, plan.tiles, plan.weights, plan.maps[1:], strict=True
    ):
        for name, value in _arithmetic(model, stage).items():
            plan.control[name][tiles] = value
        weights = packed_weights(model, stage, plan.design)
        memory[address : address + len(weights)] = weights
        if output.border:
            memory[output.address : output.end] = zero_point(model, stage.name)
    memory.reshape(-1)[: plan.control.nbytes] = plan.control.view(np.uint8)
    return Program(model, plan, memory)


def _arithmetic(model: IntegerModel, stage: Stage) -> dict[str, int]:
    """The fields of its control words that depend on the model's numbers."""
    if stage.keeps_sums:
        return {"rounding": Rounding.SUMS}
    first, is_mean = stage.layers[0], stage.pool == Pool.GLOBAL_MEAN
    source, output = model.formats[first.inputs[0]], model.formats[first.name]
    fields: dict[str, int] = {
        "rounding": Rounding.SIGNED if (source if is_mean else output).signed else Rounding.UNSIGNED
    }
    if is_mean:
        pixels, finer = stage.source[0] * stage.source[1], output.fraction - source.fraction
        fields |= {
            "mean_zeros": -source.least * pixels,
            "mean_shift": max(finer, 0),
            "mean_divisor": pixels << max(-finer, 0),
            "mean_signed": output.signed,
        }
    return fields

"""The built-in nets. VGG and ResNet name their weights as the published checkpoints do."""

from collections.abc import Callable
from functools import partial
from typing import Any

from howdah.lib.errors import HowdahError
from howdah.lib.nets.architecture import INPUT, Architecture, Kind, Layer, Shape

SMALL_IMAGE = 64  # up to this side, a stem that shrinks the image would throw away too much


class Builder:
    """Appends layers, each fed by the one before unless told otherwise."""

    def __init__(self, input_shape: Shape) -> None:
        self.input_shape = input_shape
        self.layers: list[Layer] = []
        self.last = INPUT

    def add(self, name: str, kind: Kind, *inputs: str, **attributes: Any) -> None:
        self.layers.append(Layer(name, kind, inputs or (self.last,), **attributes))
        self.last = name

    def conv(self, name: str, width: int, kernel: int = 3, *inputs: str, **attributes: Any) -> None:
        self.add(name, "conv", *inputs, width=width, kernel=kernel, padding=kernel // 2, **attributes)

    def halve(self, name: str) -> None:
        if min(self.shape[:2]) > 1:
            self.add(name, "max_pool", kernel=2, stride=2)

    @property
    def shape(self) -> Shape:
        return self.finish().shapes[self.last]

    def finish(self) -> Architecture:
        return Architecture(self.input_shape, tuple(self.layers))


def fast(net: Builder, classes: int) -> None:
    """A stack of 3×3 convolutions. Pooling comes first, so that the norm has a quarter of the work."""

    def block(name: str, width: int, halve: bool = False, kernel: int = 3, stride: int = 1) -> None:
        net.conv(f"{name}.conv", width, kernel, stride=stride)
        if halve:
            net.halve(f"{name}.pool")
        net.add(f"{name}.norm", "norm")
        net.add(f"{name}.relu", "relu")

    side = max(net.input_shape[:2])
    if side > SMALL_IMAGE:
        block("stem", 32, halve=side > 2 * SMALL_IMAGE, kernel=5, stride=2)
    # Tiny images keep their size for longer, so that the last stage still sees about 4×4.
    for stage, width in enumerate((64, 128, 256), 1):
        block(f"stage{stage}.0", width, halve=max(net.shape[:2]) > 48 >> stage)
        block(f"stage{stage}.1", width)
    net.add("pool", "global_max_pool")
    net.add("head", "dense", width=classes, bias=True)


def vgg16(net: Builder, classes: int) -> None:
    """The thirteen convolutions, with no norm, under a head of one dense layer."""
    for width, depth in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(depth):
            net.conv(f"features.{len(net.layers)}", width, bias=True)
            net.add(f"features.{len(net.layers)}", "relu")
        net.halve(f"features.{len(net.layers)}")
    net.add("pool", "global_mean_pool")
    net.add("head", "dense", width=classes, bias=True)


def resnet(net: Builder, classes: int, depths: tuple[int, ...], bottleneck: bool) -> None:
    small = max(net.input_shape[:2]) <= SMALL_IMAGE
    net.conv("conv1", 64, 3 if small else 7, stride=1 if small else 2)
    net.add("bn1", "norm")
    net.add("act1", "relu")
    if not small:
        net.add("maxpool", "max_pool", kernel=3, stride=2, padding=1)
    for stage, depth in enumerate(depths):
        width = 64 << stage
        for index in range(depth):
            stride = 2 if stage and not index else 1
            basic = [(width, 3, stride), (width, 3, 1)]
            narrow = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            _residual_block(net, f"layer{stage + 1}.{index}", narrow if bottleneck else basic)
    net.add("pool", "global_mean_pool")
    net.add("head", "dense", width=classes, bias=True)


def _residual_block(net: Builder, name: str, convolutions: list[tuple[int, int, int]]) -> None:
    shortcut, shape_in = net.last, net.shape
    for number, (width, kernel, stride) in enumerate(convolutions, 1):
        if number > 1:
            net.add(f"{name}.act{number - 1}", "relu")
        net.conv(f"{name}.conv{number}", width, kernel, stride=stride)
        net.add(f"{name}.bn{number}", "norm")
    branch = net.last
    if net.shape != shape_in:
        net.conv(f"{name}.downsample.0", width, 1, shortcut, stride=max(each[2] for each in convolutions))
        net.add(f"{name}.downsample.1", "norm")
        shortcut = net.last
    net.add(f"{name}.add", "add", branch, shortcut)
    net.add(f"{name}.act{len(convolutions)}", "relu")


NETS: dict[str, Callable[[Builder, int], None]] = {
    "fast": fast,
    "vgg16": vgg16,
    "resnet18": partial(resnet, depths=(2, 2, 2, 2), bottleneck=False),
    "resnet50": partial(resnet, depths=(3, 4, 6, 3), bottleneck=True),
}


def names_own_net(name: str) -> bool:
    """Whether it has the form package.module:function."""
    return name.count(":") == 1 and all(part.isidentifier() for part in name.replace(":", ".").split("."))


def build_architecture(name: str, input_shape: Shape, classes: int) -> Architecture:
    if name not in NETS:
        raise HowdahError(f"There is no net named {name!r}: choose from {', '.join(NETS)}.")
    net = Builder(input_shape)
    NETS[name](net, classes)
    return net.finish()

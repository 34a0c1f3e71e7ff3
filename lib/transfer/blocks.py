"""Cut a net into a frozen trunk and a tail that learns."""

from dataclasses import replace

from howdah.lib.nets.architecture import INPUT, Architecture
from howdah.lib.nets.fusion import readers_of


def block_inputs(net: Architecture) -> list[str]:
    """The maps at which blocks begin: the image, then each place where the net shrinks it.

    A block has a convolution, and no shortcut passes its input by.
    """
    readers, starts, waiting = readers_of(net), [INPUT], set(readers_of(net)[INPUT])
    convolutions = sum(layer.kind == "conv" for layer in net.layers)
    for layer in net.layers:
        waiting.discard(layer)
        convolutions -= layer.kind == "conv"
        is_strided = any(each.kind == "conv" and each.stride > 1 for each in readers[layer.name])
        if (layer.kind == "max_pool" or is_strided) and convolutions and not waiting:
            starts.append(layer.name)
        waiting.update(readers[layer.name])
    return starts


def embedding_layer(net: Architecture) -> str:
    return net.layers[-1].inputs[0]


def cut_for(net: Architecture, thaw: int) -> str:
    """The last frozen layer."""
    return block_inputs(net)[-thaw] if thaw else embedding_layer(net)


def tail_after(net: Architecture, cut: str) -> Architecture:
    """The rest of the net, which takes that layer's output as its input."""
    frozen = net.up_to(cut).layers
    layers = (
        replace(layer, inputs=tuple(INPUT if name == cut else name for name in layer.inputs))
        for layer in net.layers
        if layer not in frozen
    )
    return Architecture(net.shapes[cut], tuple(layers))

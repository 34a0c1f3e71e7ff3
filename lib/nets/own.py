"""A user's own net, from `--net package.module:function`. Nothing else in howdah imports a user's code.

Call it only with a name that the user has just given, never with one from a model or a run.
"""

import random
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from importlib import import_module, invalidate_caches
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.fx.proxy import TraceError

from howdah.lib.arrays import Floats
from howdah.lib.errors import HowdahError
from howdah.lib.nets.architecture import Architecture, Shape
from howdah.lib.nets.tracing import CHECKED_IMAGES, trace
from howdah.lib.nets.translation import UnsupportedError

CLASSES = ("classes", "num_classes", "n_classes", "nb_classes")
CHANNELS = ("channels", "in_channels", "in_chans", "input_channels", "num_channels")
SHAPES = ("input_shape", "in_shape", "shape")
SIDES = ("image_size", "img_size")


def find_function(name: str) -> Callable[..., Any]:
    path, attribute = name.split(":")
    invalidate_caches()
    with _users_code(
        name, f"importing {path}", "check its name, and run howdah from the folder that holds it"
    ):
        found: Any = import_module(path)
    for part in attribute.split("."):
        found = getattr(found, part, None)
    if not callable(found) or isinstance(found, nn.Module):
        raise HowdahError(
            f"--net {name}: {path} has no function or class {attribute}; name one that makes the net."
        )
    return found


def own_net(name: str, input_shape: Shape, classes: int, seed: int) -> tuple[Architecture, Floats]:
    """The net for such images, and its first weights."""
    function, (height, width, channels) = find_function(name), input_shape
    with _seeded(seed):
        module = _made(name, function, input_shape, classes)
        images = torch.randn(CHECKED_IMAGES, channels, height, width)
        doing = f"running it on {channels}×{height}×{width} images"
        with torch.no_grad(), _users_code(name, doing, "fit the net to them, or pack with --size or --grey"):
            expected = module.cpu().float().eval()(images.clone())
    _require_scores(name, expected, classes)
    with torch.no_grad(), _seeded(seed), _users_code(name, "tracing it", "keep forward() to layers and sums"):
        return trace(module, images, expected)


def _made(name: str, function: Callable[..., Any], input_shape: Shape, classes: int) -> nn.Module:
    height, width, channels = input_shape
    offered: dict[str, Any] = dict.fromkeys(CLASSES, classes) | dict.fromkeys(CHANNELS, channels)
    offered |= dict.fromkeys(SHAPES, (channels, height, width)) | dict.fromkeys(SIDES, height)
    advice = "mend it; it may take num_classes, in_channels and input_shape, and must need nothing else"
    with _users_code(name, "calling it", advice):
        parameters, module = signature(function).parameters, None
        given = {each: offered[each] for each in parameters if each in offered}
        if given.keys().isdisjoint(CLASSES) and any(
            each.kind is each.VAR_KEYWORD for each in parameters.values()
        ):
            with suppress(TypeError):  # torchvision's functions pass it on; others may not know it
                module = function(**given, num_classes=classes)
        module = function(**given) if module is None else module
    if not isinstance(module, nn.Module):
        raise HowdahError(f"--net {name} returned {type(module).__name__}; return a torch.nn.Module.")
    return module


def _require_scores(name: str, output: Any, classes: int) -> None:
    if not isinstance(output, Tensor) or output.shape[:-1] != (CHECKED_IMAGES,):
        found = f"the shape {tuple(output.shape)}" if isinstance(output, Tensor) else type(output).__name__
        raise HowdahError(
            f"--net {name} gives {found} for {CHECKED_IMAGES} images; return one tensor of (images, classes)."
        )
    if output.shape[1] != classes:
        raise HowdahError(
            f"--net {name} has {output.shape[1]:,} outputs, and the data has {classes:,} classes; "
            "let the function take num_classes, and give the last layer that many."
        )
    if not output.isfinite().all():
        raise HowdahError(f"--net {name} gives scores that are not finite; check its first weights.")


@contextmanager
def _users_code(name: str, doing: str, advice: str) -> Iterator[None]:
    """The current folder is importable, prints stay out of --json's output, and failures are explained."""
    sys.path.insert(0, folder := str(Path.cwd()))
    try:
        with redirect_stdout(sys.stderr):
            yield
    except UnsupportedError as error:
        raise HowdahError(f"--net {name} cannot be trained: {error}.") from None
    except TraceError as error:
        raise HowdahError(
            f"--net {name} cannot be trained: it has control flow that depends on a tensor{_place(error)}; "
            "decide that in __init__, or take it out."
        ) from error
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}{_place(error)}: {str(error).rstrip('.')}"
        raise HowdahError(f"--net {name}: {doing} raised {cause}; {advice}.") from error
    finally:
        with suppress(ValueError):
            sys.path.remove(folder)


def _place(error: BaseException) -> str:
    """The innermost line that is the user's."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        package = str(frame.f_globals.get("__name__", "torch")).partition(".")[0]
        if package not in ("torch", "howdah", *sys.stdlib_module_names):
            return f" at {frame.f_code.co_filename}:{line}"
    return ""


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Every generator that initialisation may draw on. A Python caller gets its own back."""
    plain, numpy = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed % 2**32)
        try:
            yield
        finally:
            random.setstate(plain)
            np.random.set_state(numpy)

"""From a `torch.nn.Module` to an architecture and weights that are seen to give the same output."""

from copy import deepcopy
from inspect import signature
from typing import Any

import torch
from torch import Tensor, fx, nn

from howdah.lib.arrays import Floats
from howdah.lib.errors import DamagedFileError
from howdah.lib.nets.architecture import Architecture
from howdah.lib.nets.network import Network
from howdah.lib.nets.soundness import check_architecture
from howdah.lib.nets.translation import RULES, Translation, UnsupportedError, demand
from howdah.lib.nets.weights import Layout

ENDINGS = {"softmax": torch.softmax, "logsoftmax": torch.log_softmax}  # the loss has its own
WITH_WEIGHTS = (nn.Conv2d, nn.Linear, nn.BatchNorm1d, nn.BatchNorm2d)
CHECKED_IMAGES = 5
TOLERANCE = 1e-3  # of the largest output
UNKNOWN = "is not an operation that howdah has; build the net from those in docs/own-nets.md"


def trace(module: nn.Module, images: Tensor, expected: Tensor) -> tuple[Architecture, Floats]:
    """`expected` is the module's output for `images` (CHECKED_IMAGES, C, H, W), out of training."""
    translation = Translation(copy := images.clone())
    follower = _Follower(_graph_of(module), translation)
    last = translation.as_vector(translation.layer_of(follower.run(copy)))
    net = translation.net.finish().up_to(last)
    demand(net.tensors, "it has no weights to train; add a Conv2d or a Linear layer")
    try:
        check_architecture(net)
    except DamagedFileError as error:
        raise UnsupportedError(f"{error}; make it smaller") from None
    layout = Layout(net)
    weights = layout.flattened(translation.tensors)
    tensors = {name: torch.from_numpy(view) for name, view in layout.views(weights).items()}
    ours = Network(net, tensors, "float32", tuned=False)(images.movedim(1, -1), training=False)
    ours = follower.ending(ours, 1) if follower.ending else ours
    demand(
        ours.shape == expected.shape and (ours - expected).abs().max() <= TOLERANCE * expected.abs().max(),
        "its layers alone do not give its output; take out hooks, branches on self.training and += on a map "
        "that is read again, and give F.dropout training=self.training",
    )
    return net, weights


def _graph_of(module: nn.Module) -> fx.GraphModule:
    """Of a copy in training, so that its dropout shows."""
    module = deepcopy(module)
    module.train()
    for each in module.modules():
        if isinstance(each, nn.BatchNorm1d | nn.BatchNorm2d):
            each.momentum = 0  # or running the graph would move its statistics
    # Inside this, arguments after the images keep their defaults, so `if return_features:` can be traced.
    root = nn.Sequential(module)
    return fx.GraphModule(root, _Tracer().trace(root))


class _Proxy(fx.Proxy):
    def __len__(self) -> int:
        """For `x.view(len(x), -1)`. The check on the output guards against other uses."""
        return CHECKED_IMAGES


class _Tracer(fx.Tracer):
    def proxy(self, node: fx.Node) -> fx.Proxy:
        return _Proxy(node, self)


class _Follower(fx.Interpreter):
    """Runs the graph on real images, so that sizes are plain numbers, and translates what gives a tensor."""

    def __init__(self, graph: fx.GraphModule, translation: Translation) -> None:
        super().__init__(graph)
        self.extra_traceback = False
        self.translation = translation
        self.ending: Any = None

    def run_node(self, n: fx.Node) -> Any:
        result = super().run_node(n)
        is_size = isinstance(result, int | float | torch.Size) and n.target != "item"
        if n.op not in ("placeholder", "output") and not is_size:
            is_named = n.op in ("call_module", "get_attr")
            name = str(n.target).removeprefix("0.") if is_named else n.name
            try:
                self._translate(n, name, result)
            except UnsupportedError as error:
                raise UnsupportedError(f"{name!r} ({self._operation(n)}) {error}") from None
        return result

    def _translate(self, node: fx.Node, name: str, result: Any) -> None:
        demand(node.op != "get_attr", "is used outside a layer; keep weights in Conv2d, Linear and BatchNorm")
        arguments, keywords = self.fetch_args_kwargs_from_env(node)
        if "input" in keywords:
            arguments, keywords = (
                (keywords["input"],),
                {key: keywords[key] for key in keywords if key != "input"},
            )
        key, translation = self._operation(node).replace("_", "").lower(), self.translation
        translation.name, translation.result = name, result
        if key in ENDINGS:
            demand([user.op for user in node.users] == ["output"], "is not the last operation; take it out")
            self.ending = ENDINGS[key]
            return translation.follow(Translation.layer_of, *arguments)
        demand(key in RULES and isinstance(result, Tensor), UNKNOWN)
        if (module := self._module(node)) is not None:
            # A module keeps its function's arguments as attributes of the same names.
            wanted = signature(RULES[key]).parameters
            keywords = {each: getattr(module, each) for each in wanted if each in vars(module)}
            keywords |= {"module": module} if "module" in wanted else {}
            translation.feeds_weights = self._feeds_weights(node)
        try:
            signature(RULES[key]).bind(translation, *arguments, **keywords)
        except TypeError:
            raise UnsupportedError("has arguments that howdah does not know; use its module") from None
        return translation.follow(RULES[key], *arguments, **keywords)

    def _module(self, node: fx.Node) -> Any:
        return self.fetch_attr(str(node.target)) if node.op == "call_module" else None

    def _operation(self, node: fx.Node) -> str:
        if node.op == "get_attr":
            return "a parameter or constant"
        if node.op == "call_module":
            return type(self._module(node)).__name__
        return str(getattr(node.target, "__name__", node.target))

    def _feeds_weights(self, node: fx.Node) -> bool:
        return any(
            isinstance(self._module(user), WITH_WEIGHTS) or self._feeds_weights(user) for user in node.users
        )

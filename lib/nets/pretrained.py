"""Published ImageNet weights, from the Hugging Face hub or a safetensors file, as one of our models."""

import re
from dataclasses import replace

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from howdah.lib.errors import HowdahError
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.nets.architecture import INPUT, Architecture
from howdah.lib.nets.catalogue import Builder, build_architecture
from howdah.lib.nets.model import Model
from howdah.lib.nets.model_file import MODEL_FILE, MOST_FILE_BYTES, Tensors, is_model
from howdah.lib.nets.weights import Layout
from howdah.lib.pruning.coupling import norms_after
from howdah.lib.storage import Location

PUBLISHED = ("vgg16", "resnet18", "resnet50")
IMAGENET = ImagePreparation(224, 224, 3, "crop")
MEAN, DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
# timm's and torchvision's names for the layers after the convolutions
_OUR_NAMES = {
    "fc": "head",
    "head.fc": "head",
    "classifier.6": "head",
    "classifier.0": "pre_logits.fc1",
    "classifier.3": "pre_logits.fc2",
}


def load_start(name: str) -> Model:
    """A model or run of ours, a file of published weights, or the hub's name for some. A path comes first."""
    location = Location.parse(name)
    if not location.exists() and _HUB_NAME.fullmatch(name) and not location.parent.exists():
        location = _downloaded(name)
    if not location.exists():
        raise HowdahError(
            f"There is no model at {location}: give a file, a run, or a name such as timm/vgg16.tv_in1k."
        )
    file = location / MODEL_FILE if location.status().is_folder else location
    return _published(file) if file.exists() and not is_model(file) else _tunable(location)


def _tunable(location: Location) -> Model:
    """A user's own net may lack the ends that fine-tuning replaces. Its dropout would be off anyway."""
    model = Model.load(location)
    net = model.architecture.without_dropout()
    first, kinds = net.layers[0], [layer.kind for layer in net.layers]
    if not (
        [layer for layer in net.layers if INPUT in layer.inputs] == [first]
        and first.kind == "conv"
        and (first.bias or first.name in norms_after(net))
        and kinds[-2:] in (["global_max_pool", "dense"], ["global_mean_pool", "dense"])
    ):
        raise HowdahError(
            f"{location} cannot be fine-tuned: --from needs a net that opens with one convolution that has "
            "a bias or a norm, and ends in a global pool and a dense layer. Train it anew with --net."
        )
    return replace(model, architecture=net)


def _downloaded(name: str) -> Location:
    from huggingface_hub import hf_hub_download

    try:
        return Location.parse(hf_hub_download(name, MODEL_FILE))
    except Exception as error:  # its own errors, and those of whichever HTTP client it has
        raise HowdahError(
            f"{name} is no path here, and its {MODEL_FILE} could not be fetched from the Hugging Face hub "
            f"({type(error).__name__}); check the name, or download that file elsewhere and give its path."
        ) from error


def _published(file: Location) -> Model:
    if file.status().size > MOST_FILE_BYTES:
        raise HowdahError(f"The model {file} is over the limit of {MOST_FILE_BYTES >> 30} GiB.")
    try:
        tensors = {_our_name(name): each for name, each in safetensors.numpy.load(file.read()).items()}
    except (SafetensorError, KeyError, TypeError):
        raise HowdahError(
            f"{file} is not a safetensors file of float16 or float32 weights. howdah unpickles nothing: "
            "save a .pth or .bin file again with safetensors.torch.save_file."
        ) from None
    classes = len(tensors.get("head.bias", ()))
    for net in (_with_published_head(name, classes) for name in PUBLISHED if classes):
        if found := _fitted(net, tensors):
            names = tuple(f"{number:0{len(str(classes - 1))}}" for number in range(classes))
            return Model(net, Layout(net).flattened(found), names, IMAGENET, MEAN, DEVIATION)
    raise HowdahError(
        f"{file} holds none of the nets that howdah can fine-tune: {', '.join(PUBLISHED)}, "
        "with their heads and as timm or torchvision name them."
    )


def _our_name(name: str) -> str:
    layer, _, role = name.rpartition(".")
    return f"{_OUR_NAMES.get(layer, layer)}.{role}"


def _with_published_head(name: str, classes: int) -> Architecture:
    ours = build_architecture(name, IMAGENET.shape, classes)
    if name != "vgg16":
        return ours
    net = Builder(ours.input_shape)
    net.layers, net.last = list(ours.layers[:-2]), ours.layers[-3].name
    for number, kernel in ((1, 7), (2, 1)):
        net.add(f"pre_logits.fc{number}", "conv", width=4096, kernel=kernel, bias=True)
        net.add(f"pre_logits.act{number}", "relu")
    net.add("pool", "global_mean_pool")
    net.layers.append(ours.layers[-1])
    return net.finish()


def _fitted(net: Architecture, tensors: Tensors) -> Tensors | None:
    """None unless the file has this net's tensors and no others: a deeper ResNet has them all, and more."""
    found = {name: each for name, each in tensors.items() if not name.endswith(".num_batches_tracked")}
    if {name: each.size for name, each in found.items()} != {s.name: np.prod(s.shape) for s in net.tensors}:
        return None
    if not all(np.isfinite(each).all() for each in found.values()):
        raise HowdahError("The published weights are not all finite; fetch them again.")
    return {spec.name: found[spec.name].reshape(spec.shape) for spec in net.tensors}

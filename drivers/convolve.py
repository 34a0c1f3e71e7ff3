"""`howdah convolve`: a layer's output for every input, as Parquet."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from math import prod
from typing import Any

from howdah.drivers.scoring import Order, publish, warn_of_unreadable
from howdah.drivers.scoring_images import ImageScoring, image_scoring
from howdah.drivers.submission import JobRequest
from howdah.jobs.convolve import ConvolveJob
from howdah.lib.features.options import FeatureOptions
from howdah.lib.features.target import Target, default_layer
from howdah.lib.nets.architecture import Shape
from howdah.lib.nets.model import Model
from howdah.lib.progress import log
from howdah.lib.scoring.inputs import Piece
from howdah.lib.skipped import Skipped
from howdah.lib.storage import Location, Place
from howdah.lib.wording import counted

VALUE_BYTES = 4
COPIES_OF_A_ROW = 6  # in a task's memory, between the net and the file


@dataclass(frozen=True)
class Convolved:
    features: str
    layer: str
    shape: Shape  # of one row's features; a row may have fewer tiles
    records: int  # rows with features
    skipped: int  # rows with an error
    groups: int
    digest: str
    seconds: float


@dataclass(frozen=True)
class ListedLayer:
    name: str
    kind: str
    shape: Shape


@dataclass(frozen=True)
class Layers:
    layers: tuple[ListedLayer, ...]
    default: str


def list_layers(model: Place) -> Layers:
    """What `convolve` can take as its `layer`, in running order."""
    net = Model.load(Location.parse(model)).architecture
    listed = tuple(ListedLayer(layer.name, layer.kind, net.shapes[layer.name]) for layer in net.layers)
    return Layers(listed, default_layer(net))


def convolve(model: Place, data: Place, destination: Place, **options: Any) -> Convolved:
    """Write a new folder of Parquet parts.

    The options are `layer`, `pool`, `groups`, `split` and those of `Execution`.
    """
    started = time.monotonic()
    chosen, folder = FeatureOptions.take_from(options), Location.parse(destination)
    order = Order.parse(model, data, folder, options)
    loaded = Model.load(order.model_file)
    target = Target.of(loaded, chosen)  # it may refuse, so before the data is listed, which can take long
    with image_scoring(order, loaded) as job:
        groups = len(target.groups)
        _announce(target, job.inputs.count)
        request = _request(job, target, replace(chosen, groups=groups))
        output = job.submit(request, "Convolving", groups * job.inputs.count)
        tallies = [tally for _, tally in sorted(output, key=lambda pair: pair[0])]
        publish([job.work / tally["part"] for tally in tallies], folder)
    skipped = Skipped.joined(tally["skipped"] for tally in tallies)
    warn_of_unreadable(skipped)
    return Convolved(
        features=str(folder),
        layer=target.layer,
        shape=target.shape,
        records=sum(tally["records"] for tally in tallies),
        skipped=skipped.total,
        groups=groups,
        digest=job.model.digest,
        seconds=time.monotonic() - started,
    )


def _announce(target: Target, images: int) -> None:
    size = images * prod(target.shape) * VALUE_BYTES
    amount = f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.{1 if size >= 1e6 else 3}f} MB"
    log.info(
        "Writing %s of features: %s values from %s, for %s.%s",
        f"at most {amount}" if target.is_stack else amount,
        "×".join(map(str, target.shape)),
        target.layer,
        counted(images, "image"),
        " Until they are joined, the groups take as much again." if len(target.groups) > 1 else "",
    )


def _request(job: ImageScoring, target: Target, options: FeatureOptions) -> JobRequest:
    """A map task for each group of kernels and each share of the images."""
    row_bytes = prod(target.shape) * VALUE_BYTES
    shares = max(1, job.tasks(target.net, row_bytes) // options.groups)
    inputs = [
        _orders(share, group, pieces)
        for group in range(options.groups)
        for share, pieces in enumerate(job.inputs.shares(target.batch, shares))
    ]
    request = job.request(ConvolveJob, inputs, target.net, target.batch)
    return replace(
        request,
        settings=request.settings | {"features": asdict(options)},
        reducers=shares,
        memory_mb=request.memory_mb + (COPIES_OF_A_ROW * row_bytes >> 20),
    )


def _orders(share: int, group: int, pieces: Iterable[Piece]) -> Iterator[list[Any]]:
    return ([share, group, piece] for piece in pieces)

"""The default net for windows of 10 s at 20 Hz, in plain PyTorch: the server's peer, and an oracle."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import nn

from howdah.lib.activity.model import ActivityModel

QUANTILES = torch.tensor([0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98])
TAPER = torch.hann_window(34, periodic=False)[1:-1]
EDGES = 1, 2, 3, 5, 7, 9, 13, 17
BANDS = torch.tensor([[(a <= k < b) / (b - a) for a, b in pairwise(EDGES)] for k in range(17)])


def motion_statistics(x: torch.Tensor) -> torch.Tensor:
    """(n, 200, 3) gives (n, 114)."""
    x = x.mT
    gravity = x.mean(2)
    down = gravity / (gravity.square().sum(1, keepdim=True) + 1e-4).sqrt()
    moving = x - gravity[..., None]
    vertical = (moving * down[..., None]).sum(1, keepdim=True)
    both = torch.cat([vertical, moving - down[..., None] * vertical], 1)

    def pair(power: torch.Tensor) -> torch.Tensor:
        return torch.stack([power[:, 0], power[:, 1:].sum(1)], 1)

    frames = both.unfold(2, 32, 8)
    power = (
        pair(torch.fft.rfft((frames - frames.mean(3, keepdim=True)) * TAPER).abs().square() @ BANDS) + 5e-5
    )
    logs = power.log()
    loudness = logs.mean((1, 2, 3))[:, None, None]
    bands = [loudness, (loudness / 2 + 1.5).tanh(), logs.mean(2) - loudness, logs.amin(2) - loudness]
    bands += [logs.std(2, correction=0), (power[:, 0] / power.sum(1)).mean(1)]

    shares = pair(torch.fft.rfft(both, 400).abs().square()) + 1e-6
    shares = shares / shares.sum(2, keepdim=True)
    repeats = torch.fft.irfft(shares)
    repeats = repeats / repeats[..., :1]
    rhythm = [repeats[..., 7:40].amax(2), repeats[..., 40:80].amax(2), repeats[..., 2:30].amin(2)]
    rhythm += [repeats[..., 1:3], torch.xlogy(shares, shares).sum(2), shares.amax(2).log()]

    jerks = both.diff(prepend=both[..., :1])
    shapes = torch.stack([jerks[:, 0], _size(both[:, 1:]), both[:, 0], _size(jerks[:, 1:])], 1)
    shapes = (shapes - shapes.mean(2, keepdim=True)) / (shapes.std(2, correction=0, keepdim=True) + 0.01)
    ordered = torch.cat([shapes[:, :3], _size(x)[:, None] - 9.80665], 1).sort().values
    quantiles = ordered[..., (QUANTILES * 199).round().long()]
    shifted = torch.stack([shapes[:, 2].roll(lag, 1) for lag in (3, 1, 0, -1, -3)], 2)

    covariance = both @ both.mT / 200
    level = covariance.diagonal(0, 1, 2)[:, 1:].sum(1) + 1e-4
    line = covariance[:, 1:, 1:].square().sum((1, 2)) / level.square()
    together = (covariance[:, 0, 1:].square().sum(1) / (level * (covariance[:, 0, 0] + 1e-4))).sqrt()
    energy = moving.square().mean(2) + 1e-4

    parts = [*bands, *rhythm, quantiles[:, :3], shapes[:, [3, 1]] @ shifted / 200, line, together]
    parts += [(quantiles[:, 3] / 10).tanh(), (energy / energy.sum(1, keepdim=True)).log()]
    return torch.cat([part.reshape(len(x), -1) for part in (*parts, 6 * down.square() - 2, down / 2)], 1)


def _size(vectors: torch.Tensor) -> torch.Tensor:
    return vectors.square().sum(1).sqrt()


def as_module(model: ActivityModel) -> Callable[[torch.Tensor], torch.Tensor]:
    """From (n, 200, 3) samples to logits."""
    layers = []
    for matrix, bias in model.net.layers(model.weights):
        layers += [nn.Linear(*matrix.shape), nn.ReLU()]
        layers[-2].load_state_dict({"weight": torch.tensor(matrix.T), "bias": torch.tensor(bias)})
    net = nn.Sequential(*layers[:-1]).eval()
    mean, deviation = torch.tensor(model.features.mean), torch.tensor(model.features.deviation)
    return lambda samples: net(((motion_statistics(samples) - mean) / deviation).clamp(-6, 6))

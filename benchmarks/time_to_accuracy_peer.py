"""howdah's default net and recipe under PySpark's TorchDistributor, with DistributedDataParallel on 2 cores.

    python benchmarks/time_to_accuracy_peer.py CIFAR10 EPOCHS SEED [compile]

Each process decodes its half of the files once, and keeps them in memory. Maps are channels-last, under
bfloat16 autocast where the CPU has it. It prints the test accuracy as JSON.
"""

import json
import os
import sys
from pathlib import Path

WORKERS, BATCH, REACH = 2, 128, 2


def train(folder, epochs, seed, compiled):
    import numpy as np
    import torch
    from PIL import Image
    from plain_nets import PlainNet
    from torch import distributed
    from torch.nn import functional

    from howdah.lib.convolution.workspace import keep_freed_memory
    from howdah.lib.cpu import fastest_precision
    from howdah.lib.nets.catalogue import build_architecture
    from howdah.lib.training.optimizers import Muon, _adam_rate, orthogonalise
    from howdah.lib.training.schedule import LABEL_SMOOTHING, rate_at

    distributed.init_process_group("gloo")
    rank, classes = distributed.get_rank(), sorted(each.name for each in (folder / "train").iterdir())
    torch.set_num_threads(1)
    torch.manual_seed(WORKERS * seed + rank)
    keep_freed_memory()

    def load(split):
        files = sorted((folder / split).glob("*/*.png"))[rank::WORKERS]
        pixels = torch.from_numpy(np.stack([np.asarray(Image.open(each)) for each in files]))
        return pixels, torch.tensor([classes.index(each.parent.name) for each in files])

    pixels, labels = load("train")
    sample = pixels[::10].flatten(0, 2).float()
    mean, deviation = sample.mean(0), sample.std(0)
    architecture = build_architecture("fast", pixels.shape[1:], len(classes))
    net = PlainNet(architecture, seed).to(memory_format=torch.channels_last)
    shared = torch.nn.parallel.DistributedDataParallel(
        net, forward_sync_buffers=False, gradient_as_bucket_view=True
    )
    forward, dtype = torch.compile(shared) if compiled else shared, getattr(torch, fastest_precision())

    def scores(run, images):
        with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
            return run(((images - mean) / deviation).permute(0, 3, 1, 2)).float()

    weights = net.weights()
    specs = [spec for spec in architecture.tensors if not spec.is_statistic]
    kernels = {
        weights[spec.name]: torch.zeros_like(weights[spec.name]) for spec in specs if len(spec.shape) == 4
    }
    groups = [{"params": [weights[s.name]], "share": _adam_rate(s)} for s in specs if len(s.shape) != 4]
    adam = torch.optim.Adam(groups, betas=Muon.ADAM_BETAS, fused=True)

    @torch.no_grad()
    def update(rate):
        for kernel, velocity in kernels.items():
            torch.add(kernel.grad, velocity, alpha=Muon.MOMENTUM, out=velocity)
            ahead = kernel.grad.add(velocity, alpha=Muon.MOMENTUM).permute(0, 2, 3, 1).flatten(1)
            direction = orthogonalise(ahead.div_(ahead.norm()).to(dtype)).float()
            rows, radius = kernel.permute(0, 2, 3, 1).view(len(kernel), -1), (2 * len(kernel)) ** 0.5
            rows.mul_(radius / rows.norm()).sub_(direction, alpha=rate * radius / float(direction.norm()))
        for group in adam.param_groups:
            group["lr"] = rate * group["share"]
        adam.step()
        net.zero_grad()

    count, side = len(pixels), torch.arange(pixels.shape[1])
    padded = (
        functional.pad(pixels.permute(0, 3, 1, 2), (REACH,) * 4, "reflect").permute(0, 2, 3, 1).contiguous()
    )
    order = torch.cat([torch.randperm(count) + epoch * count for epoch in range(int(epochs) + 1)])
    flips, steps = torch.randint(2, (count,)), -int(-epochs * count // BATCH)
    for step in range(steps):
        places = order[step * BATCH :][:BATCH]
        rows, (down, across) = places % count, torch.randint(2 * REACH + 1, (2, BATCH, 1)) + side
        across = across.where(((flips[rows] + places // count) % 2 == 0)[:, None], across.flip(1))
        images = padded[rows[:, None, None], down[:, :, None], across[:, None]]
        functional.cross_entropy(
            scores(forward, images), labels[rows], label_smoothing=LABEL_SMOOTHING
        ).backward()
        update(rate_at(step, steps, min(2.2 / steps**0.5, 0.15)))

    net.eval()
    pixels, labels = load("test")
    with torch.no_grad():
        right = (
            (torch.cat([scores(net, each).argmax(1) for each in pixels.split(BATCH)]) == labels)
            .float()
            .mean()
        )
    distributed.all_reduce(right)
    distributed.destroy_process_group()
    return float(right) / WORKERS


if __name__ == "__main__":
    from pyspark.ml.torch.distributor import TorchDistributor
    from pyspark.sql import SparkSession

    os.environ |= {
        "PYTHONPATH": str(Path(__file__).parent),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "OMP_NUM_THREADS": "1",
    }
    os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "PYSPARK_PYTHON": sys.executable}
    spark = SparkSession.builder.master(f"local[{WORKERS}]").config("spark.ui.enabled", "false").getOrCreate()
    distributor = TorchDistributor(num_processes=WORKERS, local_mode=True, use_gpu=False)
    accuracy = distributor.run(
        train, Path(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]), "compile" in sys.argv[4:]
    )
    spark.stop()
    print(json.dumps({"accuracy": accuracy}))

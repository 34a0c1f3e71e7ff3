"""Time `howdah serve` on one core, with wrk on another. It needs Linux, two cores and wrk.

python benchmarks/serve.py window ACTIVITY_MODEL    beside FastAPI and PyTorch (serve_peer.py)
python benchmarks/serve.py load ACTIVITY_MODEL      100,000 requests from 64 connections
python benchmarks/serve.py row TABLE_MODEL
python benchmarks/serve.py image IMAGE_MODEL FILE
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from math import ceil
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import psutil
import requests

JSON = "application/json"
CONNECTIONS = 64
SCRIPT = """
wrk.method, wrk.body = "POST", io.open(os.getenv("BODY"), "rb"):read("*a")
wrk.headers["Content-Type"] = os.getenv("TYPE")
function done(summary, latency)
  local failed = summary.errors
  io.stderr:write(string.format("[%d, %d, %f, %f, %f]", summary.requests,
    failed.connect + failed.read + failed.write + failed.status + failed.timeout,
    summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end
"""


class Server(NamedTuple):
    url: str
    process: psutil.Process


class Load(NamedTuple):
    requests: int
    errors: int
    seconds: float
    median_ms: float
    p99_ms: float
    server_seconds: float  # of CPU, which other work on the machine disturbs least


def on_core(place: int, *command: object) -> list[str]:
    return ["taskset", "-c", str(sorted(os.sched_getaffinity(0))[place]), *map(str, command)]


@contextmanager
def started(*arguments: object) -> Iterator[Server]:
    with psutil.Popen(on_core(0, sys.executable, *arguments), stdout=subprocess.PIPE) as process:
        try:
            yield Server(json.loads(process.stdout.readline())["url"], process)
        finally:
            process.terminate()


def load(server: Server, body: bytes, kind: str, connections: int, seconds: int) -> Load:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "body").write_bytes(body)
        Path(folder, "post.lua").write_text(SCRIPT)
        options = "-t1", f"-c{connections}", f"-d{seconds}", "--timeout=30", "-spost.lua"
        before = sum(server.process.cpu_times()[:2])
        report = subprocess.run(
            on_core(-1, "wrk", *options, f"{server.url}/predict"),
            cwd=folder,
            env=os.environ | {"BODY": "body", "TYPE": kind},
            capture_output=True,
            check=True,
        )
    return Load(*json.loads(report.stderr), sum(server.process.cpu_times()[:2]) - before)


def compare(servers: dict[str, Server], body: bytes, kind: str, seconds: int, repeats: int) -> None:
    """The servers take turns, so that drift falls on all alike. Figures are medians over the turns."""
    for server in servers.values():
        load(server, body, kind, CONNECTIONS, 1)
    turns = [
        {
            (name, connections): load(server, body, kind, connections, seconds)
            for connections in (1, CONNECTIONS)
            for name, server in servers.items()
        }
        for _ in range(repeats)
    ]
    print(f"| Server | Median, ms | 99%, ms | Requests/s from {CONNECTIONS} | CPU each, ms | Errors |")
    print("|---|---|---|---|---|---|")
    figures = []
    for name in servers:
        alone, crowded = ([turn[name, connections] for turn in turns] for connections in (1, CONNECTIONS))
        latency, tail = median(each.median_ms for each in alone), median(each.p99_ms for each in alone)
        rate = median(each.requests / each.seconds for each in crowded)
        cost = median(1e3 * each.server_seconds / each.requests for each in crowded)
        errors = sum(each.errors for each in alone + crowded)
        print(f"| {name} | {latency:.3f} | {tail:.3f} | {rate:,.0f} | {cost:.3f} | {errors} |")
        figures.append((latency, rate, cost))
    if len(figures) == 2:
        latency, rate, cost = np.divide(*figures)
        print(
            f"\nSpeed-up: {1 / latency:.2f}× in latency, {rate:.2f}× in throughput, {1 / cost:.2f}× in CPU."
        )


def endure(server: Server, body: bytes, count: int) -> None:
    """The same connections throughout. A short first run lets the buffers grow, and gives the pace."""
    first, memory = load(server, body, JSON, CONNECTIONS, 2), []
    seconds = ceil(1.3 * count * first.seconds / first.requests)
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(load, server, body, JSON, CONNECTIONS, seconds)
        while wait([running], seconds / 10).not_done:
            memory.append(server.process.memory_info().rss / 1e6)
    run = running.result()
    print(f"{run.requests:,} requests from {CONNECTIONS} connections: {first.errors + run.errors} errors.")
    print("Resident MB:", ", ".join(f"{each:.1f}" for each in memory))


def example(server: Server) -> Any:
    operation = requests.get(f"{server.url}/openapi.json").json()["paths"]["/predict"]["post"]
    return operation["requestBody"]["content"][JSON]["example"]


def window(server: Server, decimals: int) -> bytes:
    samples = np.array(example(server)["samples"])
    noisy = samples + np.random.default_rng(0).normal(0, 1, samples.shape)
    return json.dumps({"samples": noisy.round(decimals).tolist()}).encode()


def require_agreement(ours: Server, peer: Server, body: bytes) -> None:
    answer, theirs = (
        requests.post(f"{each.url}/predict", body, headers={"content-type": JSON}).json()
        for each in (ours, peer)
    )
    (row,) = answer["predictions"]
    assert row["activity"] == theirs["activity"] and abs(row["confidence"] - theirs["confidence"]) < 1e-4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=("window", "load", "row", "image"))
    parser.add_argument("model")
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--seconds", type=int, default=5, help="of each turn")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--requests", type=int, default=100_000, help="for load")
    parser.add_argument("--decimals", type=int, default=6, help="of each sample")
    asked = parser.parse_args()
    turns = asked.seconds, asked.repeats
    with started("-m", "howdah", "serve", asked.model, "--port", 0, "--json") as ours:
        if asked.what == "image":
            compare({"howdah": ours}, asked.file.read_bytes(), "application/octet-stream", *turns)
        elif asked.what == "row":
            compare({"howdah": ours}, json.dumps(example(ours)).encode(), JSON, *turns)
        elif asked.what == "load":
            endure(ours, window(ours, asked.decimals), asked.requests)
        else:
            with started(Path(__file__).with_name("serve_peer.py"), asked.model) as peer:
                require_agreement(ours, peer, body := window(ours, asked.decimals))
                compare({"howdah": ours, "FastAPI and PyTorch": peer}, body, JSON, *turns)


if __name__ == "__main__":
    main()

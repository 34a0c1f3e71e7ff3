"""The same net behind a plain FastAPI and PyTorch handler: `python serve_peer.py MODEL`.

It is tuned as a careful user would: uvloop and httptools, no access log, one thread, inference mode,
a typed response, and an `async` handler, which spares it FastAPI's thread pool. It does less than
howdah: no resampling, units, limits or check of the Host.
"""

import json
import socket
import sys

import torch
import uvicorn
from activity_torch import as_module
from fastapi import FastAPI
from pydantic import BaseModel

from howdah.lib.activity.model import ActivityModel
from howdah.lib.storage import Location


class Window(BaseModel):
    samples: list[tuple[float, float, float]]


class Answer(BaseModel):
    activity: str
    confidence: float


def main() -> None:
    torch.set_num_threads(1)
    model = ActivityModel.load(Location.parse(sys.argv[1]))
    net, app = as_module(model), FastAPI()

    @app.post("/predict")
    async def predict(window: Window) -> Answer:
        with torch.inference_mode():
            confidence, best = net(torch.tensor([window.samples]))[0].softmax(0).max(0)
        return Answer(activity=model.classes[int(best)], confidence=float(confidence))

    listener = socket.create_server(("127.0.0.1", 0))
    print(json.dumps({"url": f"http://127.0.0.1:{listener.getsockname()[1]}"}), flush=True)
    config = uvicorn.Config(app, loop="uvloop", http="httptools", access_log=False, log_level="error")
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main()

"""The least that predicts one image with ONNX Runtime. start_up.py runs and times it.

python benchmarks/start_up_peer.py MODEL.onnx IMAGE
"""

import sys

import numpy as np
import onnxruntime
from PIL import Image

session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
_, height, width, _ = session.get_inputs()[0].shape
image = Image.open(sys.argv[2]).convert("RGB").resize((width, height), Image.Resampling.BILINEAR)
[[probabilities]] = session.run(["probabilities"], {"pixels": np.asarray(image)[None]})
print(probabilities.argmax(), probabilities.max())

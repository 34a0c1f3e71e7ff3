"""What `howdah predict` does, with PySpark's `predict_batch_udf`. compressed.py runs and times it."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from pyspark.ml.functions import predict_batch_udf
from pyspark.sql import SparkSession
from pyspark.sql.types import FloatType, IntegerType, StructField, StructType


def new_predictor(model: str, fit: str) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
    """Each worker reads its own files, so that their bytes need not pass through the JVM."""
    import onnxruntime
    from PIL import Image, ImageOps

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    _, height, width, channels = session.get_inputs()[0].shape
    fitted = {"crop": ImageOps.fit, "pad": ImageOps.pad, "stretch": Image.Image.resize}[fit]

    def pixels(path: str) -> np.ndarray:
        image = Image.open(path)
        image.draft(None, (2 * width, 2 * height))
        scaled = fitted(image, (width, height), Image.Resampling.BILINEAR)  # type: ignore[operator]
        return np.asarray(scaled.convert("RGB" if channels == 3 else "L")).reshape(height, width, channels)

    def predict(paths: np.ndarray) -> dict[str, np.ndarray]:
        (found,) = session.run(["probabilities"], {"pixels": np.stack([pixels(path) for path in paths])})
        return {"class": found.argmax(axis=1).astype(np.int32), "probability": found.max(axis=1)}

    return predict


def main(model: str, folder: str, output: str, fit: str, cores: str, batch: str) -> None:
    os.environ.update(ORT_DISABLE_TELEMETRY="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    spark = SparkSession.builder.master(f"local[{cores}]").config("spark.ui.enabled", "false").getOrCreate()
    # Listed here and split evenly, since Spark's `binaryFile` makes a task of every 32 small files.
    paths = [(str(path),) for path in sorted(Path(folder).rglob("*")) if path.is_file()]
    files = spark.createDataFrame(spark.sparkContext.parallelize(paths, int(cores)), "path string")
    answer = StructType([StructField("class", IntegerType()), StructField("probability", FloatType())])
    predict = predict_batch_udf(lambda: new_predictor(model, fit), return_type=answer, batch_size=int(batch))
    files.withColumn("answer", predict("path")).select("path", "answer.*").write.parquet(output)
    spark.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])

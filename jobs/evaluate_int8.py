"""The job behind `howdah evaluate`, for an int8 model."""

from howdah.jobs.evaluate import EvaluateJob
from howdah.jobs.scoring import INT8_PRELOAD


class EvaluateInt8Job(EvaluateJob):
    """As `EvaluateJob`, but its tasks start without PyTorch."""

    PRELOAD = INT8_PRELOAD


if __name__ == "__main__":
    EvaluateInt8Job.run()

"""The job behind `howdah evaluate`, for a float model and a few images."""

from howdah.jobs.evaluate import EvaluateJob
from howdah.jobs.scoring import SMALL_PRELOAD


class EvaluateSmallJob(EvaluateJob):
    """As `EvaluateJob`, but in NumPy, so that its tasks start without PyTorch."""

    PRELOAD, IS_SMALL = SMALL_PRELOAD, True


if __name__ == "__main__":
    EvaluateSmallJob.run()

"""The job behind `howdah predict`, for a float model and a few images."""

from howdah.jobs.predict import PredictJob
from howdah.jobs.scoring import SMALL_PRELOAD


class PredictSmallJob(PredictJob):
    """As `PredictJob`, but in NumPy, so that its tasks start without PyTorch."""

    PRELOAD, IS_SMALL = SMALL_PRELOAD, True


if __name__ == "__main__":
    PredictSmallJob.run()

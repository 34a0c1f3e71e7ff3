"""The job behind `howdah predict`, for an int8 model."""

from howdah.jobs.predict import PredictJob
from howdah.jobs.scoring import INT8_PRELOAD


class PredictInt8Job(PredictJob):
    """As `PredictJob`, but its tasks start without PyTorch."""

    PRELOAD = INT8_PRELOAD


if __name__ == "__main__":
    PredictInt8Job.run()

"""The job behind `howdah predict`."""

from howdah.jobs.scoring import ScoringJob
from howdah.mappers.predict import PredictionPart


class PredictJob(ScoringJob):
    """Write a Parquet part for each map task, in the folder that the setting `work` names.

    In:   pieces of a data set or of a raw source.
    Out:  the part's name → counts by predicted class, and `Skipped`. There is no shuffle.
    """

    def new_recorder(self) -> PredictionPart:
        return PredictionPart(self.judge.classes, self.place("work"))


if __name__ == "__main__":
    PredictJob.run()

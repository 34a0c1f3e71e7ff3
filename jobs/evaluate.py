"""The job behind `howdah evaluate`."""

from howdah.jobs.scoring import ScoringJob
from howdah.mappers.evaluate import Comparison


class EvaluateJob(ScoringJob):
    """Count a model's answers in each map task. The driver adds the tasks' tallies.

    In:   pieces of a data set or of a raw source.
    Out:  null → the task's confusion table and `Skipped`. There is no shuffle.
    """

    WITH_TRUTH = True

    def new_recorder(self) -> Comparison:
        return Comparison(self.judge.classes)


if __name__ == "__main__":
    EvaluateJob.run()

"""The job behind `howdah evaluate`, for a table."""

from howdah.jobs.evaluate import EvaluateJob
from howdah.jobs.scoring_table import TableJob


class EvaluateTableJob(TableJob, EvaluateJob):
    """Compare a model's answers with the target. The driver adds the parts' tallies in order.

    In:   a list of pieces of a packed or a raw table.
    Out:  null → the list's `Tally`, and its confusion table or `Residuals`. There is no shuffle.
    """


if __name__ == "__main__":
    EvaluateTableJob.run()

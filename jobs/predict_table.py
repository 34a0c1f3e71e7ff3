"""The job behind `howdah predict`, for a table."""

from howdah.jobs.predict import PredictJob
from howdah.jobs.scoring_table import TableJob


class PredictTableJob(TableJob, PredictJob):
    """Write a Parquet part for each input line, in the folder that the setting `work` names.

    In:   a list of pieces of a packed or a raw table.
    Out:  the part's name → its `Tally`, and counts by predicted class. There is no shuffle.
    """


if __name__ == "__main__":
    PredictTableJob.run()

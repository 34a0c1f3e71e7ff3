"""The server's answers for accelerometer samples. A log goes through `predict`'s mapper and reducer."""

from collections import defaultdict
from itertools import groupby
from typing import Any

import numpy as np

from howdah.drivers.by_person import Outcome, open_log, report_spellings
from howdah.lib.activity.blocks import BlockWriter
from howdah.lib.activity.gathering import PersonCutter, spellings
from howdah.lib.activity.model import ActivityModel
from howdah.lib.activity.pack_options import TimelineOptions
from howdah.lib.activity.timeline import answers_of, timeline_rows
from howdah.lib.errors import HowdahError
from howdah.lib.logs.options import LogOptions
from howdah.lib.logs.sources import LogSource
from howdah.lib.serving.answerer import Answerer, Row
from howdah.lib.serving.bodies import Upload
from howdah.lib.serving.limits import require_few_answers
from howdah.lib.serving.recordings import Recording, cut_recording, example_recording
from howdah.lib.serving.text_files import stored_text
from howdah.lib.storage import Location
from howdah.lib.tables.options import ReadingOptions
from howdah.mappers.pack_activity import spill_parts
from howdah.reducers.score_activity import score_log, write_answers

_NO_OPTIONS = LogOptions()


class ActivityAnswerer(Answerer):
    FILE = "an accelerometer log"
    JSON = Recording | list[Recording]
    QUERY = TimelineOptions, LogOptions, ReadingOptions
    QUICK_BYTES = 64 << 10

    def __init__(self, location: Location, most_file_bytes: int) -> None:
        self.model, self._most_file_bytes = ActivityModel.load(location), most_file_bytes
        self._preparation = self.model.preparation

    def inputs(self) -> dict[str, Any]:
        return self._preparation.to_json() | {"samples": self._preparation.length}

    def example(self) -> dict[str, Any]:
        return example_recording(self._preparation)

    def warm_up(self) -> None:
        self.answer_json(Recording(**self.example(), unit="m/s2"), {})

    def answer_json(self, request: Recording | list[Recording], options: dict[str, Any]) -> list[Row]:
        merge, units = options.get("merge", False), LogOptions.take_from(options) if options else _NO_OPTIONS
        if not request:
            raise HowdahError("The JSON holds no recordings.")
        rows, recordings = [], request if isinstance(request, list) else [request]
        for number, (recording, person) in enumerate(zip(recordings, _people_of(recordings), strict=True), 1):
            try:
                starts, samples = cut_recording(recording, self._preparation, units)
            except HowdahError as error:
                raise HowdahError(
                    f"Recording {number:,}: " * isinstance(request, list) + str(error)
                ) from None
            answers = answers_of(starts, self.model.probabilities(samples))
            rows += self._rows(person, None, answers, merge)
            require_few_answers(len(rows), "windows")
        return rows

    def answer_file(self, upload: Upload, options: dict[str, Any]) -> list[Row]:
        merge, reading = TimelineOptions.take_from(options).merge, ReadingOptions.take_from(options)
        with stored_text(upload, self._most_file_bytes) as (file, work):
            outcome = self._scored(open_log(file, LogOptions(**options), reading), work)
            if not outcome.has_answers:
                raise outcome.no_windows(file, self._preparation, "send a longer recording")
            outcome.report()
            rows = []
            for person, sensor, answers in outcome.timeline(work):
                rows += self._rows(person, sensor, answers, merge)
                require_few_answers(len(rows), "windows")
        return rows

    def _scored(self, source: LogSource, work: Location) -> Outcome:
        """What `ScoreLogJob` gives. Even the inline runner would change the whole process's state."""
        writer, parcels, output = BlockWriter(work), defaultdict(list), list[tuple[Any, Any]]()
        for key, value in spill_parts(source, list(enumerate(source.parts)), work):
            if isinstance(key, int):
                output.append(("lines", (key, value)))
            else:
                parcels[key].append(value)
        require_few_answers(len(parcels), "people")
        for own in parcels.values():
            cutter = PersonCutter(own, work, self._preparation, source.options, with_labels=False)
            found = write_answers(score_log(cutter, self.model), writer)
            output.append(("person", found | cutter.account()))
        writer.flush()
        return Outcome.of(output)

    def _rows(self, person: str, sensor: str | None, answers: np.ndarray, merge: bool) -> list[Row]:
        classes, preparation = self.model.classes, self._preparation
        if merge or sensor is not None or len(answers) > 1:
            return timeline_rows(person, sensor, answers, classes, preparation, merge).to_pylist()
        # The commonest request is spared the cost of Arrow.
        start, activity, confidence = answers.item()
        end = start + preparation.length / preparation.rate
        return [
            {
                "person": person,
                "start": start,
                "end": end,
                "activity": classes[activity],
                "confidence": confidence,
            }
        ]


def _people_of(recordings: list[Recording]) -> list[str]:
    """Each one's person, spelt as a log's would be."""
    given = [str(recording.person).strip() for recording in recordings]
    if len(given) == 1:
        return given
    report_spellings(
        list(own) for _, own in groupby(sorted(sorted(set(given)), key=str.casefold), str.casefold)
    )
    shown = spellings(given)
    return [shown[name.casefold()] for name in given]

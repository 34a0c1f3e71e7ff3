"""What was assumed about a log, in sentences for the user."""

from collections.abc import Sequence

from howdah.lib.logs import hapt
from howdah.lib.logs.log_file import LogFile
from howdah.lib.logs.options import LogOptions
from howdah.lib.logs.roles import is_other_sensor
from howdah.lib.tables.dialect import units_note
from howdah.lib.wording import counted, some_of

_MOST_LAYOUTS = 3


def notes_on(logs: Sequence[LogFile], options: LogOptions) -> tuple[str, ...]:
    notes = list(dict.fromkeys(map(_columns_read, logs)))[:_MOST_LAYOUTS]
    if titled := {log.name: log.dialect.rows_above for log in logs if log.dialect and log.dialect.rows_above}:
        rows = counted(sum(titled.values()), "row")
        notes.append(f"Passed over {rows} above the records in {some_of(list(titled))}.")
    if note := units_note((log.name, log.dialect) for log in logs):
        notes.append(note)
    nameless = [log for log in logs if not log.person and not hapt.session_of(log.name.rpartition("/")[2])]
    if nameless and options.person_column is None:
        people = list(dict.fromkeys(log.owner for log in nameless))
        taken = "each file is taken for one person"
        if len(people) < len(nameless):
            taken = f"the paths are taken to name them: {some_of(people)}"
        notes.append(
            f"No column names the person in {some_of([log.name for log in nameless])}, so {taken}. "
            "If that is wrong, give --person-column a column, `folder` or `file`."
        )
    if options.log_rate and (timed := [log.name for log in logs if log.time]):
        notes.append(
            f"--log-rate is not used for the times in {some_of(timed)}, unless you give --time-column none."
        )
    if others := [log.name for log in logs if is_other_sensor(log.name)]:
        notes.append(f"{some_of(others)} is read as an accelerometer's log, though its name says otherwise.")
    return tuple(notes)


def _columns_read(log: LogFile) -> str:
    meanings = {"time": log.time, "person": log.person, "device": log.device, "activity": log.activity}
    found = [f"the {meaning} from {column!r}" for meaning, column in meanings.items() if column]
    found += [f"{log.rate:g} samples a second"] if log.rate else []
    return f"Reading the axes from the columns {some_of(log.axes)}; {', '.join(found)}."

"""What howdah refuses to read as a table. docs/tables.md states the same figures."""

MOST_ROW_BYTES = 1 << 20
MOST_COLUMNS = 50_000
MOST_LINES_ABOVE = 1_000
MOST_CLASSES = 1_000
MOST_FILES = 100_000
MOST_FOLDER_DEPTH = 32

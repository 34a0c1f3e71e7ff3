"""Help in sections, for a command with many options."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import click

from howdah.lib.options import Options

REST = "Other options"


class SectionedCommand(click.Command):
    """A flag is listed under the first heading that has a class with its field."""

    def __init__(self, *arguments: Any, sections: Mapping[str, Sequence[type[Options]]], **keywords: Any):
        super().__init__(*arguments, **keywords)
        self._sections = sections

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records = defaultdict(list)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                records[self._heading(parameter.name)].append(record)
        for heading in (*self._sections, REST):
            with formatter.section(heading):
                formatter.write_dl(records[heading], col_max=26)

    def _heading(self, name: str | None) -> str:
        for heading, classes in self._sections.items():
            if any(field.name == name for each in classes for field in fields(each)):
                return heading
        return REST

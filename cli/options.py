"""Flags, made from the fields of `Options` classes."""

from collections.abc import Callable
from dataclasses import Field, fields
from functools import wraps
from typing import Any, get_args, get_origin

import click
from click.core import ParameterSource

from howdah.lib.options import Options, flag_name, value_type

Callback = Callable[..., Any]

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print the result as one JSON object on standard output."
)


def options_from(*classes: type[Options]) -> Callable[[Callback], Callback]:
    """Add a flag for each field. The command receives, as keywords, only those that the user gave.

    Fields of one name share a flag, which the first of them describes.
    """
    by_name: dict[str, Field[Any]] = {}
    for field in (field for each in classes for field in fields(each)):
        by_name.setdefault(field.name, field)
    declared = list(by_name.values())

    def decorate(callback: Callback) -> Callback:
        @wraps(callback)
        def with_given_options(*arguments: Any, **keywords: Any) -> Any:
            context = click.get_current_context()
            for field in declared:
                if context.get_parameter_source(field.name) is ParameterSource.DEFAULT:
                    del keywords[field.name]
            return callback(*arguments, **keywords)

        for field in reversed(declared):
            _flag(field)(with_given_options)
        return with_given_options

    return decorate


def _flag(field: Field[Any]) -> Callable[[Callback], Callback]:
    annotation = value_type(field)
    name, rules = flag_name(field.name), field.metadata
    names = [field.name, *([rules["short"]] if rules["short"] else [])]
    if annotation is bool:
        switch = name if field.default is False else f"{name}/--no-{name[2:]}"
        return click.option(switch, *names, is_flag=True, default=field.default, help=rules["description"])
    repeats = get_origin(annotation) is tuple
    states_default = field.default in (None, ()) or "Default" in rules["description"]
    return click.option(
        name,
        *names,
        type=get_args(annotation)[0] if repeats else annotation,
        multiple=repeats,
        # Options checks the choice, so that the command line and the API refuse it in the same words.
        metavar="|".join(rules["choices"]) or None,
        help=rules["description"] + ("" if states_default else f" Default: {field.default}."),
    )

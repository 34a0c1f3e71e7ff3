"""A query such as `?decimal=comma&keep=id`, as the keywords that `predict` takes."""

from collections.abc import Iterable, Mapping
from dataclasses import Field, fields
from typing import Any, get_origin

import msgspec
from starlette.datastructures import QueryParams

from howdah.lib.errors import HowdahError
from howdah.lib.options import Options, value_type
from howdah.lib.wording import some_of


def query_parameters(classes: Iterable[type[Options]]) -> dict[str, Field[Any]]:
    return {field.name: field for each in classes for field in fields(each)}


def read_query(query: bytes, parameters: Mapping[str, Field[Any]]) -> dict[str, Any]:
    given, options = QueryParams(query), {}
    for key in given:
        if (name := key.replace("-", "_")) not in parameters:
            known = (
                f"there are {some_of(list(parameters), len(parameters))}" if parameters else "leave it out"
            )
            raise HowdahError(f"There is no parameter {key!r}; {known}.")
        kind = value_type(parameters[name])
        try:
            value = given.getlist(key) if get_origin(kind) is tuple else given[key]
            options[name] = msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError as error:
            raise HowdahError(f"The parameter {key!r} is wrong: {error}.") from None
    return options

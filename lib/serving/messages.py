"""Errors and warnings are written for the command line. Here they are turned to an HTTP client."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import Field
from typing import Any

from howdah.lib.errors import HowdahError
from howdah.lib.progress import log

_warnings: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


def _is_for_the_terminal(record: logging.LogRecord) -> bool:
    if (collected := _warnings.get()) is not None and record.levelno >= logging.WARNING:
        collected.append(record.getMessage())
    return collected is None


log.addFilter(_is_for_the_terminal)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Those of this thread. They quote a client's data, so they stay out of the server's log."""
    earlier = _warnings.set(collected := list[str]())
    try:
        yield collected
    finally:
        _warnings.reset(earlier)


@contextmanager
def rewording(old: str, new: str) -> Iterator[None]:
    """In an error that the block raises, and in the warnings collected so far."""

    def reworded(message: str) -> str:
        return re.sub(f"^{re.escape(old)}", new.capitalize(), message).replace(old, new)

    try:
        yield
    except HowdahError as error:
        raise HowdahError(reworded(str(error))) from None
    if collected := _warnings.get():
        collected[:] = map(reworded, collected)


def with_query_names(message: str, parameters: Mapping[str, Field[Any]]) -> str:
    """`--decimal comma` becomes `?decimal=comma`."""

    def parameter(flag: re.Match[str]) -> str:
        if (name := flag[1].replace("-", "_")) not in parameters:
            return flag[0]
        rest = flag[2] or ""
        return f"?{name}={rest[1:]}" if rest[1:] in parameters[name].metadata["choices"] else f"?{name}{rest}"

    return re.sub(r"--([a-z][a-z-]*)( [\w/-]+)?", parameter, message)

"""Turns a traced kernel into a function that takes tensors and arrays."""

from collections.abc import Callable, Iterator
from functools import cache, wraps
from pathlib import Path
from threading import Lock
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from howdah.lib.code_cache import source_digest
from howdah.lib.compiling import compile_as, variant_name
from howdah.lib.convolution.tracing import Index, writing_to
from howdah.lib.convolution.vectors import Pointer, element_of

_variants: dict[str, tuple[Callable[..., None], Any]] = {}
_compiling = Lock()


def kernel(body: Callable[..., None]) -> Callable[..., None]:
    """Make `body` (see tracing.py) callable. It runs without the GIL, and checks no bounds.

    A tensor or array arrives in `body` as a Pointer and an int as an Index, inside named tuples too.
    Any other argument is a constant: each of its values, and each dtype, is compiled once.
    """

    @wraps(body)
    def run(*arguments: Any) -> None:
        numbers: list[int] = []
        form = _take_numbers(arguments, numbers)
        with _compiling:
            compiled = _compile(body, form, len(numbers))
        compiled(tuple(numbers))

    return run


def _take_numbers(arguments: tuple[Any, ...], numbers: list[int]) -> Any:
    """Move the run-time values to `numbers`, and return the form that is left."""
    form: list[Any] = [type(arguments)]
    for each in arguments:
        if type(each) is int:
            numbers.append(each)
            form.append(int)
        elif isinstance(each, tuple):
            form.append(_take_numbers(each, numbers))
        elif hasattr(each, "dtype"):
            numbers.append(each.ctypes.data if isinstance(each, np.ndarray) else each.data_ptr())
            form.append(element_of(each.dtype))
        else:
            form.append(each)
    return tuple(form)


def _fill(form: Any, numbers: Iterator[Any]) -> Any:
    if form is int:
        return Index(next(numbers))
    if isinstance(form, ir.Type):
        return Pointer.to(next(numbers), form)
    if isinstance(form, tuple):
        return tuple.__new__(form[0], [_fill(each, numbers) for each in form[1:]])
    return form


@intrinsic(prefer_literal=True)
def _trace(_typing: Any, name: Any, numbers: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        body, form = _variants[name.literal_value]
        with writing_to(builder):
            body(*_fill(form, (builder.extract_value(values[1], i) for i in range(len(numbers)))))

    return numba.void(name, numbers), generate


@cache
def _compile(body: Callable[..., None], form: Any, count: int) -> Callable[..., None]:
    name = variant_name(body, (form, source_digest(Path(__file__).parent)))  # the language is inlined too
    _variants[name] = body, form

    def entry(numbers: Any) -> None:
        _trace(name, numbers)  # type: ignore[call-arg]

    return compile_as(name, entry, (numba.types.UniTuple(numba.int64, count),))

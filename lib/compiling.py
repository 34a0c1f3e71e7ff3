"""Compiles functions with Numba, and keeps the machine code on disk for the next task."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, wraps
from pathlib import Path
from threading import Lock
from types import FunctionType
from typing import Any

import numba
import xxhash
from numba.extending import overload

from howdah.lib.code_cache import cache_folder, source_digest
from howdah.lib.cpu import features

_compiling = Lock()
_settings: Any = numba.config  # its attributes are made at run time


def compiled(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`numba.njit` without the GIL, compiled for each set of argument types at its first call.

    Arguments go by position. It may call other compiled functions of its own folder: the cache
    notices a change to any file there, and nowhere else.
    """
    if function is None:
        return partial(compiled, **options)

    @cache
    def variant(types: tuple[Any, ...]) -> Callable[..., Any]:
        return compile_as(variant_name(function, types), function, types, **options)

    @wraps(function)
    def run(*arguments: Any) -> Any:
        return variant(tuple(map(numba.typeof, arguments)))(*arguments)

    overload(run, jit_options=options, strict=False)(lambda *_: function)  # type: ignore[arg-type]
    return run


def variant_name(function: Callable[..., Any], form: object) -> str:
    """A name that covers all that the machine code depends on.

    Numba notices changes to one file only, and mixes up variants of one name that two processes save at once.
    """
    sources = source_digest(Path(inspect.getfile(function)).parent)
    identity = f"{sources} {sorted(features())} {_settings.CPU_NAME} {function.__module__} {form}"
    return f"{function.__name__}_{xxhash.xxh3_64_hexdigest(identity.encode())}"


def compile_as(name: str, function: Any, types: tuple[Any, ...], **options: Any) -> Callable[..., Any]:
    """Compile `function` for arguments of `types`, or load what was saved under that `variant_name`."""
    renamed = FunctionType(function.__code__, function.__globals__, name, closure=function.__closure__)
    renamed.__qualname__ = name
    jit = partial(numba.njit, [types], nogil=True, **options)
    with _compiling:
        if folder := cache_folder():
            usual, _settings.CACHE_DIR = _settings.CACHE_DIR, str(folder)
            try:
                with suppress(OSError):  # a full disk is no reason to stop
                    return jit(cache=True)(renamed)
            finally:
                _settings.CACHE_DIR = usual
        return jit()(renamed)

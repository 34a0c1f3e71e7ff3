"""Cheaper imports, for a command that takes under a second in all."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

# mrjob imports these, and so all of setuptools, to call them only for a cluster.
_DEFERRED = {
    "distutils.spawn": ("find_executable",),
    "distutils.version": ("LooseVersion",),
    "urllib.request": ("pathname2url", "urlopen"),
}


@contextmanager
def uncollected() -> Iterator[None]:
    """Around imports. The collector would search modules' objects as they come, and at exit, for nothing."""
    modules, was_enabled = len(sys.modules), gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules:
            gc.freeze()
        if was_enabled:
            gc.enable()


@contextmanager
def quick_imports() -> Iterator[None]:
    """Around a driver's import, before any thread starts."""
    with uncollected():
        _import_mrjob()
        yield


def _import_mrjob() -> None:
    """Only mrjob sees the stand-ins."""
    stand_ins = {name: ModuleType(name) for name in _DEFERRED if name not in sys.modules}
    for name, module in stand_ins.items():
        vars(module).update({function: _deferred(name, function) for function in _DEFERRED[name]})
    sys.modules.update(stand_ins)
    try:
        for name in ("mrjob.py2", "mrjob.util", "mrjob.compat"):
            import_module(name)
    finally:
        for name in stand_ins:
            del sys.modules[name]


def _deferred(module: str, function: str) -> Any:
    return lambda *arguments, **keywords: getattr(import_module(module), function)(*arguments, **keywords)

"""Optional parts, and how to install one that is missing."""

import shlex
import sys
from importlib.util import find_spec

from howdah.lib.errors import HowdahError


def install_command(extra: str) -> str:
    return f"{shlex.quote(sys.executable)} -m pip install 'howdah[{extra}]'"


def require_extra(module: str, extra: str, user: str) -> None:
    if not find_spec(module):
        raise HowdahError(f"{user} needs {module}; install it with `{install_command(extra)}`.")

"""Who may ask: anyone who has the token or, without one, programs and our own page on this machine."""

import hmac
import ipaddress
import os
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

from howdah.lib.errors import HowdahError
from howdah.lib.serving.limits import RefusalError
from howdah.lib.serving.options import TOKEN_VARIABLE

_TOKEN = re.compile(rb"[!-~]{16,1024}")
MAKING_A_TOKEN = "`openssl rand -hex 32` makes one"

Headers = Mapping[bytes, bytes]  # names in lower case, as ASGI gives them


def find_token(file: str | None) -> bytes | None:
    """Never from an argument, which other users of the machine can see."""
    if file is not None:
        token, source = Path(file).read_bytes().strip(), file
    elif TOKEN_VARIABLE in os.environ:
        token, source = os.fsencode(os.environ[TOKEN_VARIABLE]).strip(), f"${TOKEN_VARIABLE}"
    else:
        return None
    if not _TOKEN.fullmatch(token):
        raise HowdahError(
            f"The token in {source} must be 16 to 1,024 ASCII characters, with no spaces; {MAKING_A_TOKEN}."
        )
    return token


def require_token(headers: Headers, token: bytes) -> None:
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    if not (hmac.compare_digest(given.strip(), token) and scheme.lower() == b"bearer"):
        cause = "The token is wrong" if given else "This server needs a token"
        challenge = {"www-authenticate": "Bearer"}
        raise RefusalError(401, f"{cause}; send the header `Authorization: Bearer TOKEN`.", challenge)


def require_local(headers: Headers) -> None:
    """Any web page can make a browser post to loopback, or point its own name there and read the answers."""
    host = headers.get(b"host", b"localhost")  # every browser sends one
    if not _names_loopback(host):
        raise RefusalError(
            403,
            "The Host header is not localhost or a loopback address; any other name needs a token.",
        )
    if (origin := headers.get(b"origin")) is not None and origin != b"http://" + host:
        raise RefusalError(
            403, "The Origin header is another site's, and other sites may not use this server."
        )


@lru_cache(maxsize=16)
def _names_loopback(host: bytes) -> bool:
    try:
        name = urlsplit("//" + host.decode("ascii")).hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False

"""The socket, and uvicorn's server on it."""

import errno
import ipaddress
import signal
import socket
import threading
from collections.abc import Callable
from types import FrameType

import uvicorn
from starlette.types import ASGIApp

from howdah.lib.errors import HowdahError
from howdah.lib.progress import log
from howdah.lib.serving.access import MAKING_A_TOKEN
from howdah.lib.serving.connections import limited_protocol
from howdah.lib.serving.limits import SECONDS_TO_FINISH
from howdah.lib.serving.options import TOKEN_VARIABLE, ServingOptions


def listen(options: ServingOptions, has_token: bool) -> socket.socket:
    """The rule on tokens goes by the address that is bound, not by the name that stood for it."""
    host, port = options.host.strip("[]"), options.port
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise HowdahError(f"--host {host!r} is not an address or a known name; try 127.0.0.1.") from None
    family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    if not ipaddress.ip_address(address[0]).is_loopback:
        if not has_token:
            raise HowdahError(
                f"Other machines can reach {host}, so it needs a token: set {TOKEN_VARIABLE}, "
                f"or give --token-file; {MAKING_A_TOKEN}."
            )
        log.warning("HTTP is not encrypted. On a network that you do not trust, put a TLS proxy in front.")
    try:
        return socket.create_server(address, family=family)
    except OSError as error:
        causes = {
            errno.EADDRINUSE: f"Port {port} is in use on {host}; give another --port, or 0 for any.",
            errno.EACCES: f"Port {port} is for root only; give a --port above 1023.",
            errno.EADDRNOTAVAIL: f"{host} is not an address of this machine; give another --host.",
        }
        raise HowdahError(
            causes.get(error.errno or 0, f"Cannot listen on {host}: {error.strerror}.")
        ) from None


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Server(uvicorn.Server):
    """Runs until SIGINT, SIGTERM or `stop`, and then finishes the requests in flight."""

    def __init__(
        self, app: ASGIApp, options: ServingOptions, on_ready: Callable[[], object], stop: threading.Event
    ) -> None:
        config = uvicorn.Config(
            app,
            http=limited_protocol(options),
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            headers=[("x-content-type-options", "nosniff")],
            limit_concurrency=options.max_connections + 1,  # it refuses at the limit, not above it
            timeout_graceful_shutdown=SECONDS_TO_FINISH,
        )
        super().__init__(config)
        self._on_ready, self._stop = on_ready, stop

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._stop.is_set()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """uvicorn's own would raise the signal again afterwards, though that is how a server should end."""
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = True

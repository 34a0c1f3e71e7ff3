"""The limits that uvicorn lacks: it holds any number of silent connections, and headers of any size."""

import asyncio
from typing import ClassVar

import msgspec
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from howdah.lib.serving.limits import MOST_HEADER_BYTES
from howdah.lib.serving.options import ServingOptions

_TOO_SLOW = b"HTTP/1.1 408 Request Timeout\r\ncontent-type: application/json\r\nconnection: close\r\n\r\n"


def limited_protocol(options: ServingOptions) -> type[HttpToolsProtocol]:
    return type("LimitedProtocol", (_LimitedProtocol,), {"options": options})


class _LimitedProtocol(HttpToolsProtocol):
    """One timer watches a connection for all its life, since one for each request would slow them."""

    options: ClassVar[ServingOptions]
    _watch: asyncio.TimerHandle
    _header_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._turn_began = self.loop.time()  # the client's turn: for headers, a body, or to take an answer
        self._check_client()
        # Twice the limit, since uvicorn tells those above it so, with a 503, once they have asked.
        if len(self.connections) > 2 * self.options.max_connections:
            transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > MOST_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are over the limit of {MOST_HEADER_BYTES >> 10} KiB.")

    def on_headers_complete(self) -> None:
        self._header_bytes, self._turn_began = 0, self.loop.time()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_response_complete(self) -> None:
        self._turn_began = self.loop.time()
        super().on_response_complete()

    def _check_client(self) -> None:
        timeout, cycle = self.options.timeout, self.cycle
        left = self._turn_began + timeout - self.loop.time()
        is_in_request = cycle and not cycle.response_complete and not self.flow.write_paused
        if left > 0 or (is_in_request and not cycle.more_body):  # then it is the server's turn
            self._watch = self.loop.call_later(left if left > 0 else timeout, self._check_client)
            return
        if is_in_request and not cycle.response_started:
            cause = f"The body did not arrive within {timeout:g} s, the server's --timeout."
            self.transport.write(_TOO_SLOW + msgspec.json.encode({"error": cause}))
        self.transport.abort()  # `close` would wait for a client that does not read

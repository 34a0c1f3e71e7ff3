"""The limits that uvicorn lacks: it holds any number of silent connections, and headers of any size."""

import asyncio
from typing import ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from howdah.lib.serving.limits import MOST_HEADER_BYTES
from howdah.lib.serving.options import ServingOptions


def limited_protocol(options: ServingOptions) -> type[HttpToolsProtocol]:
    return type("LimitedProtocol", (_LimitedProtocol,), {"options": options})


class _LimitedProtocol(HttpToolsProtocol):
    options: ClassVar[ServingOptions]
    _watch: asyncio.TimerHandle | None = None
    _header_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # Twice the limit, since uvicorn tells those above it so, with a 503, once they have asked.
        if len(self.connections) > 2 * self.options.max_connections:
            transport.abort()
        self._start_watch()

    def connection_lost(self, exc: Exception | None) -> None:
        self._end_watch()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > MOST_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are over the limit of {MOST_HEADER_BYTES >> 10} KiB.")

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._start_watch()

    def _start_watch(self) -> None:
        self._end_watch()
        self._watch = self.loop.call_later(self.options.timeout, self._drop_if_waiting_on_client)

    def _end_watch(self) -> None:
        if self._watch:
            self._watch.cancel()

    def _drop_if_waiting_on_client(self) -> None:
        """A body has its own deadline, so that its sender can be told."""
        if self.cycle and not self.cycle.response_complete and not self.flow.write_paused:
            self._start_watch()
        else:
            self.transport.abort()  # `close` would wait for a client that does not read

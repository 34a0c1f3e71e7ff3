"""POST /predict: from a request to the answerer, on a thread that suits it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import msgspec
from starlette.types import Receive

from howdah.lib.errors import HowdahError
from howdah.lib.serving.access import Headers
from howdah.lib.serving.answerer import Answerer, Row
from howdah.lib.serving.bodies import Receiver, is_json, read_json, read_upload
from howdah.lib.serving.limits import RefusalError
from howdah.lib.serving.messages import collected_warnings, with_query_names
from howdah.lib.serving.openapi import Answer
from howdah.lib.serving.options import ServingOptions
from howdah.lib.serving.query import query_parameters, read_query

SMALL_JSON_BYTES = 64 << 10


class Predictor:
    """Files and large JSON queue for one thread, which bounds memory. Small JSON never waits for them."""

    def __init__(self, answerer: Answerer, options: ServingOptions) -> None:
        self._answerer, self._receiver = answerer, Receiver(options)
        self._decoder = msgspec.json.Decoder(answerer.JSON) if answerer.JSON else None
        self._parameters = query_parameters(answerer.QUERY)
        self._large, self._small = (ThreadPoolExecutor(1, f"howdah-{size}") for size in ("large", "small"))

    def warm_up(self) -> None:
        self._large.submit(self._answerer.warm_up).result()

    def close(self) -> None:
        for thread in (self._large, self._small):
            thread.shutdown(cancel_futures=True)

    async def answer(self, headers: Headers, query: bytes, receive: Receive) -> bytes:
        body = await self._receiver.receive(headers, receive)
        try:
            content_type, thread = headers.get(b"content-type", b""), self._large
            if not is_json(content_type, body):
                rows = partial(self._of_file, content_type, body)
            else:
                rows = partial(self._of_json, body)
                if len(body) <= self._answerer.QUICK_BYTES:
                    return self._encoded(rows, query)
                thread = self._small if len(body) <= SMALL_JSON_BYTES else self._large
            return await asyncio.get_running_loop().run_in_executor(thread, self._encoded, rows, query)
        finally:
            self._receiver.release(body)

    def _encoded(self, rows: Callable[[dict[str, Any]], list[Row]], query: bytes) -> bytes:
        try:
            with collected_warnings() as warnings:
                answers = rows(read_query(query, self._parameters) if query else {})
        except HowdahError as error:
            raise RefusalError(422, with_query_names(str(error), self._parameters)) from None
        return msgspec.json.encode(
            Answer(answers, [with_query_names(each, self._parameters) for each in warnings])
        )

    def _of_file(self, content_type: bytes, body: bytes, options: dict[str, Any]) -> list[Row]:
        upload = read_upload(content_type, body)
        if upload.name.lower().endswith(".json"):
            return self._of_json(upload.content, options)
        return self._answerer.answer_file(upload, options)

    def _of_json(self, body: bytes, options: dict[str, Any]) -> list[Row]:
        if not self._decoder:
            raise RefusalError(
                415, f"This model takes {self._answerer.FILE}, not JSON; send the file itself."
            )
        return self._answerer.answer_json(read_json(body, self._decoder), options)

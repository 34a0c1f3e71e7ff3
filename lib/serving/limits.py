"""What the server refuses, besides what its options set. docs/serve.md states the same figures."""

MOST_HEADER_BYTES = 64 << 10
MOST_JSON_BYTES = 8 << 20  # as Python objects, JSON can take 25 times its size
MOST_BODIES_HELD = 8  # times --max-body, for all requests together
MOST_FORM_PARTS = 16
MOST_PIXELS = 64_000_000
MOST_ANSWERS = 100_000  # rows or windows
SECONDS_TO_FINISH = 30  # for the requests in flight at shutdown


class RefusalError(Exception):
    """A request that gets an HTTP status other than 422, which is a `HowdahError`'s."""

    def __init__(self, status: int, cause: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(cause)
        self.status, self.headers = status, headers


def require_few_answers(count: int, noun: str) -> None:
    if count > MOST_ANSWERS:
        raise RefusalError(
            413, f"There are over {MOST_ANSWERS:,} {noun}; send fewer, or use `howdah predict`."
        )

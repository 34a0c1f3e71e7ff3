"""What a user may choose about the server."""

from dataclasses import dataclass

from howdah.lib.options import Options, option

TOKEN_VARIABLE = "HOWDAH_SERVE_TOKEN"


@dataclass(frozen=True, kw_only=True)
class ServingOptions(Options):
    host: str = option("127.0.0.1", "The address to listen on. Any but loopback needs a token.")
    port: int = option(8000, "The port, or 0 for any that is free.", least=0, most=65_535)
    token_file: str | None = option(
        None, f"A file with the token that clients must send. Default: ${TOKEN_VARIABLE}, if it is set."
    )
    max_body: float = option(32.0, "The largest request, in MiB.", least=0.001, most=1024)
    max_connections: int = option(512, "The most connections open at once.", least=1, most=65_536)
    timeout: float = option(
        60.0,
        "Seconds for a client to send headers, to send a body, or to take an answer.",
        least=0.1,
        most=3600,
    )
    threads: int = option(1, "Threads for the arithmetic of one request.", least=1, most=256)

    @property
    def most_body_bytes(self) -> int:
        return int(self.max_body * 2**20)

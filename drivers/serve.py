"""`howdah serve`: a model's predictions over HTTP."""

import os
import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from howdah.jobs.runners.threads import limited_threads
from howdah.lib.nets.model_file import find_model, model_kind
from howdah.lib.options import refuse_unknown
from howdah.lib.serving.access import find_token
from howdah.lib.serving.answerer import Answerer
from howdah.lib.serving.app import App
from howdah.lib.serving.listening import Server, listen, url_of
from howdah.lib.serving.options import ServingOptions
from howdah.lib.serving.predicting import Predictor
from howdah.lib.storage import Location, Place


@dataclass(frozen=True)
class Serving:
    url: str
    model: str
    kind: str
    digest: str
    needs_token: bool


def serve(
    model: Place,
    *,
    on_ready: Callable[[Serving], object] = lambda _: None,
    stop: threading.Event | None = None,
    **options: Any,
) -> Serving:
    """Answer requests until `stop` is set or, on the main thread, until SIGINT or SIGTERM.

    `on_ready` is called once, on the thread that answers, so it should not wait. The options are those of
    `ServingOptions`.
    """
    if isinstance(options.get("token_file"), os.PathLike):
        options["token_file"] = os.fspath(options["token_file"])
    chosen = ServingOptions.take_from(options)
    refuse_unknown(options)
    file, token = find_model(Location.parse(model)), find_token(chosen.token_file)
    with listen(chosen, token is not None) as listener:  # first, since loading can take seconds
        answerer = _load_answerer(file, chosen)
        serving = Serving(
            url_of(listener), str(file), answerer.model.kind, answerer.model.digest, bool(token)
        )
        with limited_threads(chosen.threads), closing(Predictor(answerer, chosen)) as predictor:
            predictor.warm_up()
            app = App(answerer, predictor, token)
            Server(app, chosen, lambda: on_ready(serving), stop or threading.Event()).run([listener])
    return serving


def _load_answerer(model: Location, options: ServingOptions) -> Answerer:
    """No kind pays for another's imports: only float images need PyTorch."""
    kind = model_kind(model)
    if kind == "images":
        from howdah.lib.serving.images import ImageAnswerer

        return ImageAnswerer(model, options.threads)
    if kind == "table":
        from howdah.lib.serving.tables import TableAnswerer

        return TableAnswerer(model, options.most_body_bytes)
    from howdah.drivers.serve_activity import ActivityAnswerer

    return ActivityAnswerer(model, options.most_body_bytes)

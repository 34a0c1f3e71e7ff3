"""`howdah serve`."""

from typing import Any

import click

from howdah.cli.options import json_option, options_from
from howdah.cli.output import show
from howdah.lib.serving.options import ServingOptions


@click.command("serve")
@click.argument("model")
@options_from(ServingOptions)
@json_option
def command(model: str, as_json: bool, **options: Any) -> None:
    """Answer HTTP requests with what MODEL, a model file or a run, predicts.

    POST /predict takes an image, a table's rows or accelerometer samples, as the model does. The page at /
    takes a dropped file, and /docs describes the API. It prints its URL once it is ready.

    \b
    Examples:
      howdah serve run/
      curl --data-binary @photo.jpg http://127.0.0.1:8000/predict
      howdah serve run/ --host 0.0.0.0 --token-file token.txt
    """
    from howdah.drivers.serve import Serving, serve

    def announce(serving: Serving) -> None:
        url = serving.url
        show(
            serving, as_json, f"Serving {serving.model} at {url}; the API is at {url}/docs. Ctrl-C stops it."
        )

    serve(model, on_ready=announce, **options)

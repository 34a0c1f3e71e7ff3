"""`howdah screen`."""

from typing import Any

import click

from howdah.cli.options import json_option, options_from
from howdah.cli.output import show
from howdah.lib.execution import Execution
from howdah.lib.images.preparation import ImageOptions
from howdah.lib.screening.options import ScreenOptions


@click.command("screen")
@click.argument("data", metavar="DATA")
@click.argument("destination", metavar="DST")
@options_from(ScreenOptions, ImageOptions, Execution)
@json_option
def command(data: str, destination: str, as_json: bool, **options: Any) -> None:
    """Drop blank, dark and blurred training images, and find duplicates.

    DATA is a packed data set, or images that are packed on the way. The new folder DST is a data set for
    `howdah train`. Its contact-sheet.png shows what was kept, and what other values of --epsilon would keep.

    \b
    Examples:
      howdah screen photos/ photos.screened
      howdah screen hdfs:///data/steel hdfs:///data/steel-tiles --output tiles --block 50
    """
    from howdah.drivers.screen import screen

    screened = screen(data, destination, **options)
    sentence = (
        f"Kept {screened.records:,} images and dropped {screened.dropped:,}; {screened.kept:,} of "
        f"{screened.blocks:,} training blocks survive. Exact duplicates: {screened.duplicates['copies']:,}. "
        f"Wrote {screened.dataset} in {screened.seconds:.1f} s; look at {screened.contact_sheet}."
    )
    show(screened, as_json, sentence)

"""Join the groups of channels of each sample's feature map."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import zip_longest

import numpy as np

from howdah.lib.errors import HowdahError
from howdah.lib.features.rows import Row, as_table, new_part, row_groups
from howdah.lib.storage import Location


def join_parts(parts: Sequence[str], groups: int, folder: Location) -> str:
    """`parts` hold the same samples, and stand in the order of their channels. Returns the new one's name.

    Holds one row group of whole maps at a time.
    """
    joined = new_part()
    with ExitStack() as files:
        readers = [row_groups(files.enter_context((folder / name).open())) for name in parts]
        for sides in zip_longest(*readers, fillvalue=list[Row]()):
            outcomes = {tuple((row.path, row.error) for row in rows) for rows in sides}
            if len(outcomes) > 1 or len(sides) != groups:
                raise HowdahError("An image was readable for one task and not for another; try again.")
            joined.write(as_table(list(map(_joined, zip(*sides, strict=True)))))
    return joined.store(folder)


def _joined(sample: Sequence[Row]) -> Row:
    maps = [row.features for row in sample if row.features is not None]
    return sample[0]._replace(features=np.concatenate(maps, axis=-1) if maps else None)

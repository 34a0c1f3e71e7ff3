"""Where a feature map lies in memory, and in what order."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from howdah.lib.accelerator.design import ceiling

Words = NDArray[np.uint8]  # (..., words, p_num)


@dataclass(frozen=True)
class Map:
    """Planes of `lanes` channels, each row by row, a word to a pixel. The sides include the border."""

    address: int
    rows: int
    columns: int
    channels: int
    lanes: int
    border: int = 0

    @property
    def planes(self) -> int:
        return ceiling(self.channels, self.lanes)

    @property
    def plane_words(self) -> int:
        return self.rows * self.columns

    @property
    def words(self) -> int:
        return self.planes * self.plane_words

    @property
    def end(self) -> int:
        return self.address + self.words

    def place(self, plane: int, row: int, column: int) -> int:
        return self.address + plane * self.plane_words + row * self.columns + column

    def packed(self, values: NDArray[np.uint8], filling: int = 0) -> Words:
        """From (n, rows, columns, channels). Lanes past the last channel get the filling."""
        words = np.full((len(values), self.planes, self.rows, self.columns, self.lanes), filling, np.uint8)
        for plane in range(self.planes):
            part = values[..., plane * self.lanes : (plane + 1) * self.lanes]
            words[:, plane, ..., : part.shape[-1]] = part
        return words.reshape(len(values), self.words, self.lanes)

    def unpacked(self, words: Words) -> NDArray[np.uint8]:
        """To (n, rows, columns, channels), without the border."""
        planes = words.reshape(len(words), self.planes, self.rows, self.columns, self.lanes)
        values = planes.transpose(0, 2, 3, 1, 4).reshape(len(words), self.rows, self.columns, -1)
        rows, columns = (slice(self.border, side - self.border) for side in (self.rows, self.columns))
        return values[:, rows, columns, : self.channels]

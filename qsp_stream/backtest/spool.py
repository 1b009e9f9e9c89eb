"""Arrays parked on disk, for figures that need a second pass over more events than fit in memory."""

import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Spool:
    """Groups of arrays, read back in order. The file has no name and goes with the process."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._sizes: list[int] = []

    def add(self, *arrays: NDArray[Any]) -> None:
        for array in arrays:
            np.save(self._file, array, allow_pickle=False)
        self._sizes.append(len(arrays))

    def __iter__(self) -> Iterator[list[NDArray[Any]]]:
        self._file.seek(0)
        for size in self._sizes:
            yield [np.load(self._file) for _ in range(size)]

    def close(self) -> None:
        self._file.close()

"""Reads an array, a memory map or a frame a chunk of rows at a time, so that none is ever copied whole."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qsp_stream.core.kernels.arrays import Floats
from qsp_stream.errors import InputError, SettingsError

LARGEST = 1e100  # sums of squares of such values are still finite
_CHUNK_VALUES = 1 << 19


class Table:
    """A view of the user's rows of numbers."""

    def __init__(self, data: Any) -> None:
        if hasattr(data, "nnz"):
            raise InputError("sparse tables are not supported: convert this one with toarray()")
        if not hasattr(data, "shape"):
            data = _numbers(data)
        if len(data.shape) != 2:
            raise InputError(
                f"expected a table of rows and columns, not the shape {tuple(data.shape)}. "
                "Reshape your data with reshape(-1, 1) if it is one column"
            )
        self.count: int = data.shape[0]
        self.width: int = data.shape[1]
        if not self.count or not self.width:
            raise InputError(f"the table is empty: it has {self.count} rows and {self.width} columns")
        self.names: list[Any] | None = list(data.columns) if hasattr(data, "columns") else None
        self._rows = getattr(data, "iloc", data)

    def spans(self) -> list[slice]:
        """Cuts the rows into chunks of a few megabytes."""
        step = max(_CHUNK_VALUES // self.width, 64)
        return [slice(start, min(start + step, self.count)) for start in range(0, self.count, step)]

    def unchecked(self, which: slice | NDArray[np.int64]) -> Floats:
        """Returns a span of rows, or the rows at rising places, as floats."""
        return _numbers(self._rows[which])

    def checked(self, which: slice | NDArray[np.int64]) -> NDArray[np.float64]:
        """As `unchecked`, but refuses a missing or boundless value and says where it is."""
        rows = np.ascontiguousarray(self.unchecked(which), dtype=np.float64)
        if not (rows.min() >= -LARGEST and rows.max() <= LARGEST):
            i, j = np.argwhere(~(np.abs(rows) <= LARGEST))[0]
            row = which.start + i if isinstance(which, slice) else which[i]
            raise InputError(
                f"row {row}, column {self.names[j] if self.names else int(j)!r} is {rows[i, j]}: "
                f"drop or fill rows with NaN, infinity or values beyond {LARGEST:g}"
            )
        return rows


def require_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise SettingsError(f"{name} must be a whole number of at least {least}, not {value!r}")


def _numbers(data: Any) -> Floats:
    try:
        rows: NDArray[Any] = np.where(data.mask, np.nan, data) if np.ma.is_masked(data) else np.asarray(data)
        if rows.dtype.kind in "cmM":
            raise TypeError(f"it holds {rows.dtype}")
        return rows if rows.dtype in (np.float32, np.float64) else rows.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the table must hold real numbers only, in rows of one length: {error}") from None

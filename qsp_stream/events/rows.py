"""What every decoder hands to the monitor."""

from dataclasses import dataclass, field

import msgspec
import numpy as np
from numpy.typing import NDArray

REJECT_REASONS = (
    "invalid_json",
    "not_an_object",
    "not_utf8",
    "not_a_number",
    "too_large",
    "too_deep",
    "too_many_fields",
    "bad_row",
    "unknown_schema",
    "invalid_encoding",
)


class Schema(msgspec.Struct, frozen=True, kw_only=True):
    """Which fields of a topic or file are used, and as what. Nested fields have dotted names."""

    features: tuple[str, ...]
    categorical: tuple[str, ...] = ()  # a subset of the features
    key: tuple[str, ...] = ()
    time_field: str | None = None
    ignored: dict[str, str] = {}  # field: why


class Reject(msgspec.Struct, frozen=True):
    """A record that could not be scored."""

    offset: int
    reason: str  # one of a few fixed words, so that it can be a metric label
    detail: str


@dataclass(slots=True)
class Batch:
    """Consecutive events of one partition or file, a row each."""

    values: NDArray[np.float64]  # C order, a column for each feature; NaN where missing
    keys: list[str]  # distinct; [""] without a key
    key_index: NDArray[np.int64]  # each row's place in `keys`
    times: NDArray[np.float64]  # epoch seconds; NaN where unknown
    offsets: NDArray[np.int64]  # rising
    # A category stands in `values` as a stable hash of its text below 2**24, which float32 holds exactly.
    categories: dict[int, str] = field(default_factory=dict)
    labels: NDArray[np.bool_] | None = None
    rejects: list[Reject] = field(default_factory=list)
    skipped: int = 0  # tombstones and empty values
    new_fields: list[str] = field(default_factory=list)  # first seen here, and not in the schema

    def __len__(self) -> int:
        return len(self.offsets)

"""Sugiyama and Borgwardt's qSp on a whole table: the distance to the nearest of a few sampled rows."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qsp_stream.core.kernels.arrays import Floats
from qsp_stream.core.kernels.sweep import add_moments, nearest_sampled
from qsp_stream.errors import InputError, SettingsError
from qsp_stream.table import LARGEST, Table, require_count

Metric = Literal["euclidean", "manhattan"] | Callable[[Any, Any], float]

_TOP_CHUNK = 1 << 18


def qsp_scores(
    X: Any,
    sample_size: int = 20,
    seed: int | None = 0,
    *,
    metric: Metric = "euclidean",
    scale: bool = True,
    out: NDArray[np.float64] | None = None,
    threads: int | None = None,
) -> NDArray[np.float64]:
    """Scores each row by its distance to the nearest row of one random sample. Outliers score high.

    A sampled row is scored against the rest of the sample. A sample that holds an outlier hides the
    outliers near it, so where they are many and alike, average the scores of several seeds.

    Args:
        X: An array, a memory map, or a pandas or polars frame. With your own metric, any sequence.
        sample_size: How many rows to sample, at least 2. A smaller table is sampled whole.
        seed: The seed of the sample, or None for a fresh one.
        metric: "euclidean", "manhattan", or a function of two items, which gets them unscaled.
        scale: Divide each column by its standard deviation first, as the paper does.
        out: A float64 array for the scores, such as a memory map.
        threads: How many cores to use; all by default. The scores do not depend on it.

    >>> X = np.random.default_rng(0).normal(size=(1000, 3))
    >>> X[[7, 500]] = [[9, 0, 0], [0, -7, 0]]
    >>> top_outliers(qsp_scores(X), 2).tolist()
    [7, 500]
    """
    require_count("sample_size", sample_size, 2)
    if threads is not None:
        require_count("threads", threads, 1)
    if not callable(metric) and metric not in ("euclidean", "manhattan"):
        raise SettingsError(f"metric must be 'euclidean', 'manhattan' or a function, not {metric!r}")
    table = Table(X) if hasattr(X, "columns") or not callable(metric) else None
    count = table.count if table else len(X)
    if count < 2:
        raise InputError(f"scoring needs at least 2 rows, not {count}")
    if out is None:
        out = np.empty(count)
    elif out.shape != (count,) or out.dtype != np.float64 or not out.flags.writeable:
        raise SettingsError(f"out must be a writable float64 array of shape ({count},)")
    places = np.sort(np.random.default_rng(seed).choice(count, min(sample_size, count), replace=False))
    if callable(metric):
        _score_items(X, places, metric, out)
    elif table:
        _score_table(table, places, metric == "manhattan", scale, threads or _cores(), np.asarray(out))
    return out


def top_outliers(scores: ArrayLike, count: int) -> NDArray[np.intp]:
    """Returns the places of the `count` highest scores (the paper's top κ), highest first.

    Of equal scores the earlier comes first. The scores can be a memory map.

    >>> top_outliers([0.1, 3.0, 0.2, 3.0, 5.0], 3).tolist()
    [4, 1, 3]
    """
    require_count("count", count, 0)
    values = np.asarray(scores)
    if values.ndim != 1:
        raise InputError(f"expected one score a row, not the shape {values.shape}")
    top = np.empty(0, dtype=np.intp)
    for start in range(0, len(values) if count else 0, _TOP_CHUNK):
        chunk = values[start : start + _TOP_CHUNK].astype(np.float64)
        if np.isnan(chunk).any():
            raise InputError(f"score {start + np.isnan(chunk).argmax()} is NaN")
        rank = max(len(chunk) - count, 0)
        top = np.concatenate([top, start + np.flatnonzero(chunk >= np.partition(chunk, rank)[rank])])
        top = top[np.argsort(-values[top].astype(np.float64), kind="stable")[:count]]
    return top


def _score_table(
    table: Table, places: NDArray[np.int64], manhattan: bool, scale: bool, threads: int, out: Floats
) -> None:
    sample = table.checked(places)
    # Measured from a typical row, a column near 1e9 loses no digits.
    origin = np.sort(sample, axis=0)[len(sample) // 2]

    def moments(span: slice) -> Floats:
        sums = np.zeros((2, table.width))
        add_moments(table.unchecked(span), origin, sums[0], sums[1])
        if not sums.max() <= LARGEST**2:
            table.checked(span)
        return sums

    def score(span: slice) -> None:
        rows, scratch = table.unchecked(span), _aligned(table.width + 2, lanes, sample.dtype)
        block, work = scratch[:-2], scratch[-2:]
        nearest_sampled(rows, origin, factor, sample, places - span.start, manhattan, block, work, out[span])

    spans = table.spans()
    lanes = 192 if table.width <= 24 else 64  # so that a block and its rows stay in the nearest cache
    with ThreadPoolExecutor(threads) as pool:
        each = pool.map if threads > 1 and len(spans) > 1 else map
        mean, square = sum(each(moments, spans), np.zeros((2, table.width))) / table.count
        deviation = np.sqrt(np.maximum(square - mean**2, 0))
        factor = 1 / np.where(scale & (deviation > 0), deviation, 1)
        # Scaled values are small, so single precision holds them, at twice the speed.
        sample = ((sample - origin) * factor).astype(np.float32 if scale else np.float64)
        list(each(score, spans))


def _aligned(rows: int, lanes: int, dtype: np.dtype[Any]) -> Floats:
    """Zeros that start on a cache line, which makes the distances a third faster."""
    raw = np.zeros(rows * lanes * dtype.itemsize + 64, dtype=np.uint8)
    return raw[-raw.ctypes.data % 64 :][: raw.size - 64].view(dtype).reshape(rows, lanes)


def _score_items(X: Any, places: NDArray[np.int64], metric: Callable[[Any, Any], float], out: Floats) -> None:
    if hasattr(X, "columns"):  # iterating a frame would give its columns
        table = Table(X)
        sample = list(table.unchecked(places))
        items = (row for span in table.spans() for row in table.unchecked(span))
    else:
        sample = [getattr(X, "iloc", X)[place] for place in places.tolist()]
        items = (item for item in X)
    sampled = list(zip(places.tolist(), sample, strict=True))
    for i, item in enumerate(items):
        found = [float(metric(item, other)) for place, other in sampled if place != i]
        if not all(distance >= 0 for distance in found):
            raise InputError(f"the metric gave a negative distance or NaN for item {i}")
        out[i] = min(found)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

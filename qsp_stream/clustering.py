"""Horn and Gottlieb's quantum clustering: each row joins the minimum of a potential that it descends to."""

from collections.abc import Iterator
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qsp_stream.core.kernels.arrays import Floats, Indices
from qsp_stream.core.quantum.basins import adopt_strays, parzen, prune, row_basins
from qsp_stream.core.quantum.descent import Landscape, squared_distances
from qsp_stream.core.quantum.scan import choose_sigma
from qsp_stream.errors import InputError, SettingsError
from qsp_stream.estimator import Clusterer
from qsp_stream.table import LARGEST, Table, require_count

_LARGEST_SAMPLE = 5000  # the work grows with its square
_SCAN_ROWS = 400
_AUTO_SHARE = 0.02
_AUTO_ROWS = 3


class QuantumClustering(Clusterer):
    """Finds clusters, and their number, as the minima of the potential of a Parzen sum.

    Columns are used as they are: scale them first, or see `whiten`. One σ serves the whole table, so
    clusters of very different spreads, and rings or other long shapes, get split.

    Args:
        sigma: The width of each row's Gaussian. "auto" scans for the most stable clustering.
        metric: With "precomputed", X holds distances to the fitted rows, and rows descend from row to row.
        min_share: A minimum that holds less of the weight is dropped, and its rows join the nearest
            cluster. By default 0 with a given σ, and 2% (at least 3 rows) with "auto".
        sample_size: A longer table is clustered through a sample of this many rows, at most 5,000.
            Each row then takes the label of the nearest sampled row.
        random_state: The seed of that sample.

    Attributes:
        labels_: Each row's cluster. Cluster 0 is the largest.
        cluster_centers_: The minima. With precomputed distances there are none.
        center_indices_: For each cluster, the row that is nearest to its minimum.
        energy_: E = d/2 - min v. It is NaN with precomputed distances, which have no d.
        sigma_: The σ that was used.

    >>> random = np.random.default_rng(0)
    >>> X = np.vstack([random.normal(0, 1, (200, 2)), random.normal(8, 1, (100, 2))])
    >>> model = QuantumClustering().fit(X)
    >>> np.bincount(model.labels_).tolist(), model.predict([[7, 9], [-50, 0]]).tolist()
    ([200, 100], [1, 0])
    """

    def __init__(
        self,
        sigma: float | Literal["auto"] = "auto",
        *,
        metric: Literal["euclidean", "precomputed"] = "euclidean",
        min_share: float | None = None,
        sample_size: int = 1000,
        random_state: int | None = 0,
    ) -> None:
        self.sigma = sigma
        self.metric = metric
        self.min_share = min_share
        self.sample_size = sample_size
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Clusters an array, a memory map or a frame. A row of weight 2 counts as two rows."""
        self._check_settings()
        table = Table(X)
        random = np.random.default_rng(self.random_state)
        places, weights, sampled = _draw(table.count, sample_weight, self.sample_size, random)
        sample = table.checked(places)
        # Measured from a typical row, a column near 1e9 loses no digits.
        origin = np.median(sample, axis=0)
        rows = None if self.metric == "precomputed" else sample - origin
        if rows is not None:
            squared = np.concatenate([part for _, part in squared_distances(rows, rows)])
        elif table.width != table.count or sample.min() < 0 or sample[:, places].diagonal().any():
            raise InputError("precomputed distances must be square, not negative, and 0 on the diagonal")
        else:
            squared = sample[:, places] ** 2

        share = self.min_share or 0.0
        if self.sigma == "auto":
            sigma, share = self._scan(rows, squared, weights, random)
        else:
            sigma = float(self.sigma)
        lowest, ends, v = _basins(rows, squared, weights, sigma)
        minimum = adopt_strays(prune(lowest, weights, share), squared)[lowest]
        held = np.bincount(minimum, weights)
        centres = np.argsort(-held, kind="stable")[: np.count_nonzero(held)]

        self._remember_columns(table)
        self._places, self._weights, self._origin, self._sampled = places, weights, origin, sampled
        self._rows, self._ends, self._floor = rows, ends, v.min()
        self._labels = np.argsort(np.argsort(-held, kind="stable"))[minimum]
        self.sigma_ = sigma
        if rows is None or ends is None:
            self.center_indices_, self.energy_ = places[centres], np.nan
            vars(self).pop("cluster_centers_", None)
        else:
            self.center_indices_ = places[_nearest(ends[centres], rows)]
            self.energy_ = float(table.width / 2 - self._floor)
            self.cluster_centers_ = ends[centres] + origin
        self.labels_ = self._labels if len(places) == table.count else self._label(table)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Indices:
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Any) -> Indices:
        """Labels new rows in the way in which `fit` labelled its own."""
        return self._label(self._like_fitted(X))

    def wave_function(self, X: Any) -> Floats:
        """Returns the Parzen sum ψ at each row. After sampling it estimates the whole table's."""
        with np.errstate(over="ignore"):
            parts = self._squared(self._like_fitted(X))
            return np.concatenate([np.exp(-part / (2 * self.sigma_**2)) @ self._weights for part in parts])

    def potential(self, X: Any) -> Floats:
        """Returns V at each row. It is 0 at the lowest minimum."""
        parts = self._squared(self._like_fitted(X))
        v: Floats = np.concatenate([parzen(part, self.sigma_, self._weights)[2] for part in parts])
        return v - float(self._floor)

    def gradient(self, X: Any) -> Floats:
        """Returns ∇V at each row."""
        table = self._like_fitted(X)
        if self._rows is None:
            raise SettingsError("precomputed distances give no gradient")
        landscape = Landscape(self._rows, self._weights, self.sigma_)
        return np.concatenate([landscape.survey(part)[1] for part in self._points(table)]) / self.sigma_**2

    def _label(self, table: Table) -> Indices:
        if self._sampled or self._rows is None or self._ends is None:
            labels, done = np.empty(table.count, dtype=np.intp), 0
            for squared in self._squared(table):
                labels[done : done + len(squared)] = self._labels[squared.argmin(axis=1)]
                done += len(squared)
            return labels
        landscape = Landscape(self._rows, self._weights, self.sigma_)
        reached = [_nearest(landscape.descend(part)[0], self._ends) for part in self._points(table)]
        return self._labels[np.concatenate(reached)]

    def _points(self, table: Table) -> Iterator[Floats]:
        return (table.checked(span) - self._origin for span in table.spans())

    def _squared(self, table: Table) -> Iterator[Floats]:
        """The squared distances from the table's rows to the sampled ones, a few rows at a time."""
        if self._rows is None:
            return (table.checked(span)[:, self._places] ** 2 for span in table.spans())
        return (part for points in self._points(table) for _, part in squared_distances(points, self._rows))

    def _scan(
        self, rows: Floats | None, squared: Floats, weights: Floats, random: np.random.Generator
    ) -> tuple[float, float]:
        """Returns σ and the least share of a cluster, from a few rows drawn in proportion to their weight."""
        count = int(np.clip(weights.sum().round(), min(len(weights), _SCAN_ROWS), _SCAN_ROWS))
        order = random.permutation(len(weights))
        marks = (np.arange(count) + 0.5) / count * weights.sum()
        drawn = np.sort(order[np.searchsorted(np.cumsum(weights[order]), marks)])
        rows, squared = None if rows is None else rows[drawn], squared[np.ix_(drawn, drawn)]
        share = max(_AUTO_SHARE if self.min_share is None else self.min_share, _AUTO_ROWS / count)
        sigma = choose_sigma(
            squared, lambda sigma: prune(_basins(rows, squared, None, sigma)[0], None, share)
        )
        return sigma, share if self.min_share is None else self.min_share

    def _check_settings(self) -> None:
        if self.sigma != "auto" and not _within(self.sigma, 1 / LARGEST, LARGEST):
            raise SettingsError(f"sigma must be 'auto' or a number from 1e-100 to 1e100, not {self.sigma!r}")
        if self.metric not in ("euclidean", "precomputed"):
            raise SettingsError(f"metric must be 'euclidean' or 'precomputed', not {self.metric!r}")
        if self.min_share is not None and not _within(self.min_share, 0, 1):
            raise SettingsError(f"min_share must be from 0 to 1, not {self.min_share!r}")
        require_count("sample_size", self.sample_size, 2)
        if self.sample_size > _LARGEST_SAMPLE:
            raise SettingsError(f"sample_size can be at most {_LARGEST_SAMPLE}, not {self.sample_size}")


def whiten(X: Any, like: Any = None) -> Floats:
    """Returns the paper's whitened components, √n U of the uncentred table's SVD, the strongest first.

    To map new rows into the space of the table that was fitted, pass that table as `like`.
    Components that are only rounding error are left out.
    """
    table, fitted = Table(X), Table(X if like is None else like)
    if table.width != fitted.width:
        raise InputError(f"X has {table.width} columns, but `like` has {fitted.width}")
    triangle = np.empty((0, fitted.width))  # has the table's singular values and directions, in d rows
    for span in fitted.spans():
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, fitted.checked(span)]), mode="r"))
    _, strengths, directions = np.linalg.svd(triangle, full_matrices=False)
    directions *= np.sign(np.take_along_axis(directions, np.abs(directions).argmax(axis=1)[:, None], axis=1))
    kept = strengths > 1e-13 * strengths[0]
    mapping = directions[kept].T / strengths[kept] * np.sqrt(fitted.count)
    return np.concatenate([table.checked(span) @ mapping for span in table.spans()])


def _draw(
    count: int, sample_weight: ArrayLike | None, size: int, random: np.random.Generator
) -> tuple[NDArray[np.int64], Floats, bool]:
    """Returns the rows that make up ψ, their weights, and whether they are only a sample."""
    if sample_weight is None:
        places = np.sort(random.choice(count, min(size, count), replace=False))
        return places, np.full(len(places), count / len(places)), count > size
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.shape != (count,) or not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise InputError(f"sample_weight must be {count} finite weights, none negative and not all zero")
    if len(places := np.flatnonzero(weights)) <= size:
        return places, weights[places], False
    places, times = np.unique(random.choice(count, size, p=weights / weights.sum()), return_counts=True)
    return places, times * (weights.sum() / size), True


def _basins(
    rows: Floats | None, squared: Floats, weights: Floats | None, sigma: float
) -> tuple[Indices, Floats | None, Floats]:
    if rows is not None:
        return Landscape(rows, weights, sigma).basins()
    lowest, v = row_basins(squared, sigma, weights)
    return lowest, None, v


def _nearest(points: Floats, rows: Floats) -> Indices:
    return np.concatenate([squared.argmin(axis=1) for _, squared in squared_distances(points, rows)])


def _within(value: Any, low: float, high: float) -> bool:
    return isinstance(value, Real) and low <= float(value) <= high

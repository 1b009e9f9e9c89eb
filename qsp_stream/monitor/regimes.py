"""Regimes: the clusters of a key's reservoir, which are its normal operating modes."""

from collections.abc import Sequence

import numpy as np

from qsp_stream.core.kernels.arrays import Floats
from qsp_stream.core.quantum.modes import centre_and_spread, find_modes, squash
from qsp_stream.monitor.records import Contribution, Regime, RegimeNote

_DIFFERENCES = 3
_LARGEST = 1e300  # differences of such values are still finite


def find_regimes(sample: Floats, features: Sequence[str], known: list[Regime]) -> list[Regime]:
    """Returns the regimes of a reservoir's raw rows, the largest first: at least one, if it has rows.

    A regime whose rows surround a known centre keeps that id. Others get ids above all known ones.
    """
    if not len(sample):
        return []
    rows = _tidy(sample)
    if (valued := ~np.isnan(rows).all(axis=1)).any():
        rows = rows[valued]
    modes = find_modes(rows)
    whole = centre_and_spread(rows)[1]
    shapes = [centre_and_spread(rows[mode]) for mode in modes]
    before = _centres(known, features)
    matches = []
    for place, (mode, (centre, spread)) in enumerate(zip(modes, shapes, strict=True)):
        moved = np.abs(squash(before, centre, np.maximum(spread, 0.02 * whole))).max(axis=1, initial=0)
        allowed = np.arcsinh(1 + 4 / np.sqrt(len(mode)))  # the centre of few rows is less certain
        matches += [(moved[old], place, known[old].id) for old in np.flatnonzero(moved <= allowed)]
    ids: dict[int, int] = {}
    for _, place, old_id in sorted(matches):
        if place not in ids and old_id not in ids.values():
            ids[place] = old_id
    highest = max((regime.id for regime in known), default=0)
    regimes = []
    for place, (mode, (centre, _)) in enumerate(zip(modes, shapes, strict=True)):
        if place not in ids:
            ids[place] = highest = highest + 1
        values = {name: v for name, v in zip(features, centre.tolist(), strict=True) if not np.isnan(v)}
        regimes.append(Regime(ids[place], round(len(mode) / len(rows), 4), values))
    return regimes


def nearest_regime(
    event_row: Floats, sample: Floats, features: Sequence[str], regimes: list[Regime]
) -> RegimeNote:
    """Names the regime nearest to an event, and the features that set the event apart from it.

    `regimes` is not empty.
    """
    event, rows = _tidy(event_row), _tidy(sample)
    centres = _centres(regimes, features)
    whole = centre_and_spread(rows)[1]
    whole = np.where(whole > 0, whole, 1e-3 * np.maximum(np.abs(centres[0]), 1))
    both = np.vstack([rows, event])
    owner = np.argmin([np.square(squash(both, centre, whole)).sum(axis=1) for centre in centres], axis=0)
    nearest = owner[-1]
    members = rows[owner[:-1] == nearest]
    # In the regime's own spread: a change that is small beside all regimes can be large for an idle one.
    spread = np.fmax(centre_and_spread(members)[1], 0.02 * whole) if len(members) else whole
    parts = np.square(squash(event, centres[nearest], spread)).astype(np.float64)
    differences = [
        Contribution(
            features[j], float(event[j]), float(centres[nearest, j]), round(float(parts[j] / parts.sum()), 4)
        )
        for j in np.argsort(-parts, kind="stable")[:_DIFFERENCES]
        if parts[j] > 0
    ]
    return RegimeNote(regimes[nearest], differences)


def _tidy(values: Floats) -> Floats:
    tidy: Floats = np.clip(np.where(np.isfinite(values), values, np.nan).astype(float), -_LARGEST, _LARGEST)
    return tidy


def _centres(regimes: list[Regime], features: Sequence[str]) -> Floats:
    rows = [[regime.centre.get(name, np.nan) for name in features] for regime in regimes]
    return np.array(rows, dtype=np.float64).reshape(len(regimes), len(features))

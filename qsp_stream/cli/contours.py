"""Draws a fitted quantum clustering: the potential's contours, the rows and the minima."""

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from qsp_stream.clustering import QuantumClustering
from qsp_stream.core.kernels.arrays import Floats
from qsp_stream.core.quantum.descent import Landscape

_ROWS = 2000
_GRID = 140
_NUMBERED = 30
_LEVELS = 12


def draw(model: QuantumClustering, points: Floats, names: list[str], origin: Floats, unit: Floats) -> Figure:
    """`points` are the fitted rows. The axes show origin + unit × point, which is in the user's units."""
    drawn = np.random.default_rng(0).permutation(len(points))[:_ROWS]
    rows, labels, minima = points[drawn], model.labels_[drawn], model.cluster_centers_
    title, potential = f"Quantum potential at σ = {model.sigma_:.3g}", model.potential
    if len(names) > 2:
        # The plane is turned towards the minima, so that it hides few clusters behind others.
        pulled = rows + 2 * minima[labels]
        plane = np.linalg.svd(pulled - pulled.mean(axis=0), full_matrices=len(rows) < 2)[2][:2]
        title += f", of the rows projected from {len(names)} dimensions"
        names = [_direction(weights, names) for weights in plane]
        rows, minima, origin, unit = rows @ plane.T, minima @ plane.T, np.zeros(2), np.ones(2)
        flat = Landscape(rows, None, model.sigma_)
        potential = lambda X: (v := flat.survey(X)[0]) - v.min()  # noqa: E731

    # A few wild rows would shrink all others to a dot.
    low, high = np.quantile(rows, [0.01, 0.99], axis=0, method="nearest")
    reach = np.maximum((high - low) / 2, model.sigma_)
    near = np.vstack([rows[((rows >= low - reach) & (rows <= high + reach)).all(axis=1)], minima])
    low, high = near.min(axis=0) - reach / 5, near.max(axis=0) + reach / 5
    if hidden := int(((rows < low) | (rows > high)).any(axis=1).sum()):
        title += f"\nRows beyond the edges: {hidden}"
    grid: Floats = np.stack(np.meshgrid(*np.linspace(low, high, _GRID).T), axis=-1).reshape(-1, len(names))
    V, at_rows, at_minima = potential(grid), potential(rows), potential(minima)
    grid, rows, minima, edges = (origin + unit * part for part in (grid, rows, minima, np.array([low, high])))

    figure = Figure(figsize=(9, 6.5), dpi=130, layout="constrained")
    axes = figure.subplots()
    top = max(2.0, 1.5 * float(np.quantile(at_rows, 0.95)))
    if len(names) == 1:
        axes.plot(grid[:, 0], V, color="0.5", linewidth=1, zorder=0)
        axes.set(ylim=(-0.05 * top, top), ylabel="V")
        rows, minima = np.column_stack([rows, at_rows]), np.column_stack([minima, at_minima])
    else:
        mesh = [part.reshape(_GRID, _GRID) for part in (*grid.T, V)]
        levels = np.linspace(0, top, _LEVELS + 1)
        shades = axes.contourf(*mesh, levels=levels, cmap="Greys_r", vmin=-1.5 * top, vmax=top, extend="max")
        axes.contour(*mesh, levels=levels[1:], colors="0.45", linewidths=0.4)
        figure.colorbar(shades, label="V", format="%.2g")
        axes.set_ylim(*edges[:, 1])
        axes.set_ylabel(names[1], parse_math=False)
    colours = matplotlib.colormaps["tab10"](labels % 10)
    axes.scatter(rows[:, 0], rows[:, 1], s=14 if len(rows) < 600 else 5, c=colours, linewidths=0)
    axes.scatter(minima[:, 0], minima[:, 1], s=90, marker="X", c="black", edgecolors="white", label="Minimum")
    box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "linewidth": 0, "alpha": 0.85}
    for k, (x, y) in enumerate(minima[:_NUMBERED]):
        axes.annotate(str(k), (x, y), xytext=(7, 7), textcoords="offset points", weight="bold", bbox=box)
    axes.set(xlim=edges[:, 0], title=title)
    axes.set_xlabel(names[0], parse_math=False)
    axes.legend(loc="upper right")
    return figure


def _direction(weights: Floats, names: list[str]) -> str:
    leading = np.argsort(-np.abs(weights))[:3]
    terms = "  ".join(f"{weights[j]:+.2f} {names[j][:24]}" for j in leading)
    return terms + ("  …" if len(names) > len(leading) else "")

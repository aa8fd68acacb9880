"""Draw separators.png, with one panel for each kind. The working directory does not matter."""

from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from planetree_rt.plots.scene import build_scene
from planetree_rt.plots.styles import get_colour
from planetree_trainer import separate

POINTS = np.random.default_rng(3).uniform(-0.96, 0.96, (260, 2))
BOUNDARY_MARGIN = 0.04  # in feature units


def compute_labels(points):
    """Return, for each kind, labels of `points` that it can separate."""
    x, y = points.T
    u, v = 0.8 * x + 0.6 * y, 0.8 * y - 0.6 * x
    is_in_disc = x * x + y * y < 0.42
    return {
        "line": u > 0.1,
        "strip": abs(u) < 0.35,
        "wedge": u + 0.3 > 1.3 * abs(v),
        "double-wedge": abs(u) > 1.5 * abs(v),
        "three-parallel": np.digitize(u, [-0.55, 0, 0.5]) % 2,
        "min-parallel": np.digitize(v, [-0.7, -0.3, 0.2, 0.7]) % 3,
        "convex-polygon": is_in_disc,
        "zigzag": y > np.interp(x, [-1, -0.3, 0.3, 1], [-0.8, 0.6, -0.6, 0.8]),
        "monotone-chain": y > np.interp(x, np.linspace(-1, 1, 7), np.arange(7) % 2 - 0.5),
        "two-level": np.where(u > 0, v > 0.3 + u / 2, 2 + (v > u / 3 - 0.2)),
        "ham-sandwich": is_in_disc,
        "min-levels": (np.floor(1.5 * u + 0.5) + (v > u / 4)) % 2,
        "axis-two-level": np.where(x > 0.1, y > 0.4, y < -0.3),
        "axis-three-level": (np.digitize(x, [-0.5, 0, 0.5]) + (y > np.round(2 * x - 0.5) / 4)) % 2,
        "axis-crossing": (x > 0.2) + 2 * (y > -0.1),
        "axis-min-levels": is_in_disc,
        "one-direction": np.digitize(x, [-0.6, -0.2, 0.1, 0.6]) % 2,
    }


def draw_figure():
    # Points near a boundary are omitted, so that the margins are visible.
    shifts = BOUNDARY_MARGIN * np.vstack([np.eye(2), -np.eye(2)])
    shifted_labels = [compute_labels(POINTS + shift) for shift in shifts]
    figure = Figure((12, 6.6), dpi=100, layout="constrained")
    panels = figure.subplots(3, 6, subplot_kw={"xticks": [], "yticks": [], "aspect": 1}).flat
    for kind, labels in compute_labels(POINTS).items():
        is_interior = np.all([shifted[kind] == labels for shifted in shifted_labels], axis=0)
        points, classes = POINTS[is_interior], labels[is_interior].astype(int)
        scene = build_scene(separate(points, classes, kind).model, bounds=(-1, -1, 1, 1))
        axes = draw_points(next(panels), points, classes, kind)
        cells = [cell.vertices for cell, _ in scene.cells]
        colours = [get_colour(tag.style_index) for _, tag in scene.cells]
        axes.add_collection(PolyCollection(cells, facecolors=colours, alpha=0.16, linewidths=0))
        widths = [max(0.5, 2.2 - 0.5 * line.path.bit_length()) for line in scene.split_lines]
        axes.add_collection(
            LineCollection([line.endpoints for line in scene.split_lines], color="k", lw=widths)
        )

    classes = compute_labels(POINTS)["wedge"].astype(int)
    witness = POINTS[separate(POINTS, classes, "line").witness]
    axes = draw_points(next(panels), POINTS, classes, "no line: a witness")
    axes.scatter(*witness.T, s=90, facecolors="none", edgecolors="k")
    figure.savefig(Path(__file__).with_suffix(".png"))


def draw_points(axes, points, classes, title):
    for label in np.unique(classes):
        marker = "o^sD"[label]
        axes.scatter(*points[classes == label].T, s=7, color=get_colour(label), marker=marker, lw=0)
    axes.set(xlim=(-1, 1), ylim=(-1, 1), title=title)
    return axes


if __name__ == "__main__":
    draw_figure()

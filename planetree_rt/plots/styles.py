"""A colour and a marker shape per style index. Adjacent indices differ in both."""

import math

import numpy as np

Polygon = list[tuple[float, float]]


def _build_polygon(vertex_count: int, radii: tuple[float, ...], start_degrees: float) -> Polygon:
    """Return vertices at equal angles, whose distances from the origin cycle through `radii`."""
    vertices = []
    for index in range(vertex_count):
        angle = math.radians(start_degrees + 360 * index / vertex_count)
        radius = radii[index % len(radii)]
        vertices.append((round(radius * math.cos(angle), 3), round(radius * math.sin(angle), 3)))
    return vertices


def _interpolate_colours(stops: list[str], count: int) -> tuple[str, ...]:
    channels = np.array([list(bytes.fromhex(stop[1:])) for stop in stops]).T
    positions = np.linspace(0, len(stops) - 1, count)
    rows = np.c_[*(np.interp(positions, range(len(stops)), channel) for channel in channels)]
    return tuple(f"#{row.tobytes().hex()}" for row in rows.round().astype(np.uint8))


# Mid tones, visible on black and on white. Ten colours and seven shapes give 70 distinct styles.
COLOURS = (
    *("#4db2f0", "#f0a020", "#2fc492", "#ee7bb8", "#a08cff"),
    *("#d8c830", "#f2693f", "#5fd0d6", "#bd8f62", "#9cc84e"),
)
MARKER_SHAPES = (
    _build_polygon(12, (1.0,), 0),  # circle
    _build_polygon(3, (1.35,), 90),  # triangle
    _build_polygon(4, (1.2,), 45),  # square
    _build_polygon(10, (1.45, 0.62), 90),  # star
    _build_polygon(4, (1.3,), 0),  # diamond
    _build_polygon(3, (1.35,), 270),  # inverted triangle
    _build_polygon(8, (1.5, 0.5), 45),  # cross
)
NEUTRAL_STYLE = -1  # the style index of anything that has no single class
NEUTRAL_COLOUR = "#8b919c"
FOREGROUND_COLOUR = "#22252b"  # of a figure
# From low to high values, with increasing lightness.
HEAT_COLOURS = _interpolate_colours(["#2a1f5c", "#2b5f9e", "#22a093", "#8cc84e", "#f5dc50"], 128)


def get_colour(style_index: int) -> str:
    return NEUTRAL_COLOUR if style_index == NEUTRAL_STYLE else COLOURS[style_index % len(COLOURS)]


def get_marker_shape(style_index: int) -> Polygon:
    return MARKER_SHAPES[style_index % len(MARKER_SHAPES)]

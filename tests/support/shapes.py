"""Test polygons, an independent containment test, and a runner for the NearestN UGen."""

import subprocess

import numpy as np
import soundfile
from matplotlib.path import Path as PolygonPath
from scipy.spatial import KDTree

from tests.support.supercollider import quote_path, start_sclang

L_SHAPE = [[0, 0], [4, 0], [4, 1], [1, 1], [1, 3], [0, 3]]


def predict_nearest_labels(points, labels, probes):
    return np.asarray(labels)[KDTree(points).query(probes)[1]]


def is_inside_polygon(polygon, probes):
    return PolygonPath(polygon).contains_points(probes)


def sample_probes(polygon, count=3000):
    """Return points at log-spaced distances from the edges, from very near to far outside."""
    rng, polygon = np.random.default_rng(0), np.asarray(polygon, float)
    size, edges = np.ptp(polygon, axis=0).max(), np.roll(polygon, -1, axis=0) - polygon
    edge_indices = rng.integers(len(polygon), size=count)
    on_edges = polygon[edge_indices] + rng.random((count, 1)) * edges[edge_indices]
    return on_edges + size * np.geomspace(1e-5, 10, count)[:, None] * rng.normal(size=(count, 2))


def make_regular_polygon(vertex_count):
    angles = 2 * np.pi * np.arange(vertex_count) / vertex_count
    return np.column_stack([np.cos(angles), np.sin(angles)])


def make_histogram_polygon(tops, bottoms, widths):
    """Return a rectilinear polygon of adjacent bars that each cross y = 0."""
    xs = np.repeat(np.cumsum([0, *widths]), 2)[1:-1]
    upper, lower = (np.column_stack([xs, np.repeat(ys, 2)]) for ys in (tops, np.negative(bottoms)))
    return np.vstack([upper, lower[::-1]])


def classify_with_nearest_n(jobs, directory):
    """Return NearestN's labels for each (buffer path, probes) in `jobs`, from offline scsynth."""
    score = []
    for index, (buffer, probes) in enumerate(jobs):
        soundfile.write(directory / f"in{index}.wav", probes, 44100, "FLOAT")
        tree, source, sink = 3 * index, 3 * index + 1, 3 * index + 2
        score.append(f"""
            [0, [\\b_allocRead, {tree}, {quote_path(buffer)}],
                [\\b_allocRead, {source}, {quote_path(directory / f"in{index}.wav")}],
                [\\b_alloc, {sink}, {len(probes) + 1}, 1],
                [\\d_recv, SynthDef(\\job{index}, {{
                    var block = Phasor.kr(0, 1, 0, 1e7).min({len(probes)});
                    var point = BufRd.kr({probes.shape[1]}, {source}, block, 0, 1);
                    BufWr.kr(NearestN.kr({tree}, point)[2], {sink}, block, 0);
                }}).asBytes],
                [\\s_new, \\job{index}, -1, 0, 0]],
            [{(max(len(each) for _, each in jobs) + 9) * 64 / 44100},
                [\\b_write, {sink}, {quote_path(directory / f"out{index}.wav")},
                    "wav", "float"]]""")
    with start_sclang(include=()) as lang:
        lang.run(f"Score([{','.join(score)}]).writeOSCFile({quote_path(directory / 'score.osc')})")
    options = "-D 0 -R 0 -i 0 -o 1 -N score.osc _ sink.wav 44100 WAV int16"
    subprocess.run(["scsynth", *options.split()], cwd=directory, check=True, capture_output=True)
    return [
        soundfile.read(directory / f"out{index}.wav", len(probes))[0]
        for index, (_, probes) in enumerate(jobs)
    ]

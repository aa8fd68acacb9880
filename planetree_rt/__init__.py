"""Classify in realtime with one small tree of hyperplanes."""

# Lazy, so that `planetree --help` does not import numba.
lazy from planetree_rt.common.errors import InputError
lazy from planetree_rt.core.examples import Examples
lazy from planetree_rt.core.models.base import Model
lazy from planetree_rt.core.neighbours.vptree import VPTree
lazy from planetree_rt.core.tree import NOT_YET, PlaneTree, classify
lazy from planetree_rt.plots.figure import plot

__all__ = ["NOT_YET", "Examples", "InputError", "Model", "PlaneTree", "VPTree", "classify", "plot"]

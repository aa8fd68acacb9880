"""A tree of hyperplanes, stored compactly, with the results of SuperCollider's PlaneTree UGen."""

from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from planetree_rt.common.arrays import as_float32, as_points, pack_point
from planetree_rt.common.errors import InputError, prefix_errors
from planetree_rt.common.files import PathLike, write_atomically
from planetree_rt.common.labels import Label
from planetree_rt.common.limits import (
    MAX_BUFFER_BYTES,
    MAX_DEPTH,
    MAX_DIMENSIONS,
    MAX_UGEN_DEPTH,
    MAX_UGEN_DIMENSIONS,
)
from planetree_rt.core.batches import find_batch_leaves
from planetree_rt.core.traversal import (
    SMALLEST_NORMAL,
    compile_packed_leaf_finder,
    find_path_in_frames,
)
lazy from planetree_rt.formats.frames import encode_frames, read_frames
lazy from planetree_rt.formats.sclang import format_sclang_source

NOT_YET = -1_000_000_000  # the UGen's output until its gate first opens
_LIST_CACHE_SIZE = 4


class PlaneTree:
    """`frames` is (nodes, 2D+2): frame p-1 holds node p's offset, normal and two leaf flags.

    Only reachable nodes are kept, in order of path:
    `planes` (nodes, 2D) offsets then normals; `children` (nodes, 2) left then right, each a row
    of `planes` or `~leaf`; `node_paths` (nodes,) and `leaf_paths` (leaves,).
    """

    planes: NDArray[np.float32]
    children: NDArray[np.int32]
    node_paths: NDArray[np.int64]
    leaf_paths: NDArray[np.int64]

    def __init__(self, frames: ArrayLike) -> None:
        table = as_float32(frames, "frames")
        if table.ndim != 2 or not len(table) or table.shape[1] < 4 or table.shape[1] % 2:
            raise InputError(
                f"frames has shape {table.shape}; expected one or more rows of 2D+2 numbers "
                "(D offsets, D normals, two leaf flags), so an even width of at least 4"
            )
        paths = _get_child_paths(np.arange(1, len(table) + 1))
        self._set_nodes(
            table[:, :-2], np.where(np.abs(table[:, -2:]) < SMALLEST_NORMAL, paths - 1, -1)
        )

    @classmethod
    def from_nodes(cls, planes: ArrayLike, children: ArrayLike) -> tuple[Self, NDArray[np.int32]]:
        """Return a tree built from linked nodes, root first, and the value at each leaf.

        `planes` is (nodes, 2D). `children` is (nodes, 2): a node's row, or `~value` for a leaf.
        """
        table, links = as_float32(planes, "planes"), np.asarray(children, np.int64)
        shapes_agree = table.ndim == 2 and links.shape == (len(table), 2)
        if not shapes_agree or not table.size or table.shape[1] % 2:
            raise InputError(
                f"planes has shape {table.shape} and children {links.shape}; "
                "expected (nodes, 2D) and (nodes, 2)"
            )
        tree = cls.__new__(cls)
        return tree, tree._set_nodes(table, links)

    def _set_nodes(
        self, planes: NDArray[np.float32], links: NDArray[np.int64]
    ) -> NDArray[np.int32]:
        rows, self.node_paths = _find_reachable_nodes(links)
        links = links[rows]
        is_leaf = links < 0
        self.planes = np.ascontiguousarray(planes[rows])
        # Nodes and leaves are numbered in level order, which is their order in `links`.
        self.children = np.empty(links.shape, np.int32)
        self.children[is_leaf] = ~np.arange(len(rows) + 1)
        self.children[~is_leaf] = np.arange(1, len(rows))
        self.leaf_paths = _get_child_paths(self.node_paths)[is_leaf]
        self._children_by_path = self.children.copy()  # `~path` for a leaf saves a second pass
        self._children_by_path[is_leaf] = ~self.leaf_paths
        self.dimensions = self.planes.shape[1] // 2
        self.depth = int(self.node_paths[-1]).bit_length()
        return (~links[is_leaf]).astype(np.int32)

    @property
    def frames(self) -> NDArray[np.float32]:
        """The UGen's buffer. Unreachable frames are leaves, so no traversal overruns it."""
        frames = np.zeros(self._get_buffer_shape(), np.float32)
        frames[:, -2:] = 1
        frames[self.node_paths - 1] = self._get_node_frames()
        return frames

    def _get_buffer_shape(self) -> tuple[int, int]:
        """Return the shape of `frames`. Raise InputError if it exceeds `MAX_BUFFER_BYTES`."""
        shape = (int(self.node_paths[-1]), 2 * self.dimensions + 2)
        if (size := 4 * shape[0] * shape[1]) > MAX_BUFFER_BYTES:
            raise InputError(
                f"a buffer for depth {self.depth} and {self.dimensions} dimensions takes "
                f"{size / 2**20:,.0f} MB, which exceeds the limit of {MAX_BUFFER_BYTES >> 20} MB. "
                "Train with a lower maximum depth, or serve the model over OSC."
            )
        return shape

    def classify(self, points: ArrayLike, gate: ArrayLike | None = None) -> Any:
        """Return the path of one point (D,) as an int, or of a batch (n, D) as an array.

        `gate` has one value per point. Where it is not above zero, the previous path is repeated;
        before the gate first opens, that is `NOT_YET`.
        """
        paths = self._traverse(self._children_by_path, points)
        if gate is None:
            return paths
        gated_paths = _apply_gate(np.atleast_1d(paths), as_float32(gate, "gate"))
        return int(gated_paths[0]) if isinstance(paths, int) else gated_paths

    def find_leaves(self, points: ArrayLike) -> Any:
        """Like `classify`, but return indices into `leaf_paths`."""
        return self._traverse(self.children, points)

    def _traverse(self, children: NDArray[np.int32], points: ArrayLike) -> Any:
        dimensions = self.dimensions
        if (point := pack_point(points, dimensions)) is None:
            if type(points) is np.ndarray and points.ndim == 2 and points.shape[1] == dimensions:
                return find_batch_leaves(self.planes, children, points, self.depth)
            array = as_points(points, dimensions)
            if array.ndim == 2:
                return find_batch_leaves(self.planes, children, array, self.depth)
            point = array.tobytes()
        return compile_packed_leaf_finder()(self.planes, children, point)

    @classmethod
    def read(cls, path: PathLike) -> Self:
        """Read frames from .wav, .json, .csv or .npy."""
        frames = read_frames(path)
        with prefix_errors(path):
            tree = cls(frames)
            if tree.dimensions > MAX_DIMENSIONS:
                raise InputError(
                    f"{tree.dimensions:,} dimensions exceed the limit of {MAX_DIMENSIONS:,}. "
                    "Use fewer features."
                )
        return tree

    def write(self, path: PathLike, path_labels: Mapping[int, Label] | None = None) -> None:
        """Write frames as .wav, .json, .csv or .npy, or as SuperCollider source (.scd)."""
        with prefix_errors(path):
            content = self.to_bytes(Path(path).suffix, path_labels)
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)

    def to_bytes(self, suffix: str, path_labels: Mapping[int, Label] | None = None) -> bytes:
        """Return the content of a tree file. Only ".scd" stores `path_labels` (default: paths)."""
        suffix = suffix.lower()
        if suffix in (".wav", ".scd"):
            self.check_ugen_limits()
        if suffix != ".scd":
            return encode_frames(self.frames, suffix)
        labels = path_labels or {path: path for path in self.leaf_paths.tolist()}
        return format_sclang_source(self.node_paths, self._get_node_frames(), labels).encode()

    def check_ugen_limits(self) -> None:
        """Raise InputError if scsynth could not load the tree, or would round its paths."""
        if self.dimensions > MAX_UGEN_DIMENSIONS:
            raise InputError(
                f"{self.dimensions} dimensions exceed the UGen's limit of {MAX_UGEN_DIMENSIONS} (a "
                "buffer loads 1,024 channels). Use fewer features, or serve the model over OSC."
            )
        if self.depth > MAX_UGEN_DEPTH:
            raise InputError(
                f"depth {self.depth} exceeds the UGen's limit of {MAX_UGEN_DEPTH} (it outputs the "
                "path as a float, which has 24 bits of precision). Train with a lower maximum "
                "depth, or serve the model over OSC."
            )
        self._get_buffer_shape()

    def _get_node_frames(self) -> NDArray[np.float32]:
        return np.hstack([self.planes, self.children < 0])

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Copy the arrays: joblib restores them read-only, which is another kernel signature."""
        for name, value in state.items():
            setattr(self, name, np.array(value) if isinstance(value, np.ndarray) else value)

    def __repr__(self) -> str:
        leaf_count = len(self.leaf_paths)
        return f"<PlaneTree: {self.dimensions} dimensions, depth {self.depth}, {leaf_count} leaves>"


def classify(point: ArrayLike, treedata: ArrayLike | PlaneTree) -> Any:
    """Return the path of `point` through the frames `treedata`, like sclang's `classify`."""
    if isinstance(treedata, PlaneTree):
        return treedata.classify(point)
    if type(treedata) is list:
        return _get_cached_tree(treedata).classify(point)
    if type(treedata) is np.ndarray and treedata.ndim == 2 and treedata.dtype.char in "fd":
        count, width = treedata.shape
        if count and width >= 4 and width % 2 == 0 and treedata.dtype.isnative:
            packed = pack_point(point, width // 2 - 1)
            if packed and (path := find_path_in_frames(treedata, packed)):
                return path
    return PlaneTree(treedata).classify(point)


def is_tree_file(path: Path) -> bool:
    """Return whether `path` contains frames whose leaf flags are all 0 or 1.

    This is stricter than `PlaneTree.read`, which may accept any table of even width.
    """
    try:
        frames = as_float32(read_frames(path))
        PlaneTree(frames)
    except InputError:
        return False
    return bool(np.isin(frames[:, -2:], (0, 1)).all())


_list_cache: list[tuple[list[Any], PlaneTree]] = []


def _get_cached_tree(frames: list[Any]) -> PlaneTree:
    """Cache recent trees: comparing nested lists is many times faster than converting them."""
    for cached_frames, tree in _list_cache:
        with suppress(ValueError):  # rows that are arrays have no single truth value
            if frames == cached_frames:
                return tree
    tree = PlaneTree(frames)
    _list_cache[:] = [(list(map(copy, frames)), tree), *_list_cache[: _LIST_CACHE_SIZE - 1]]
    return tree


def _get_child_paths(paths: NDArray[np.int64]) -> NDArray[Any]:
    return 2 * paths[:, None] + [0, 1]


def _find_reachable_nodes(links: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the rows and paths of the nodes reachable from the root, in order of path."""
    rows, paths = [np.zeros(1, np.int64)], [np.ones(1, np.int64)]
    node_count = 0
    while len(rows[-1]):
        if (missing := rows[-1] >= len(links)).any():
            node = paths[-1][missing][0]
            raise InputError(
                f"node {node} is reachable but missing: there are only {len(links)} frames, and "
                f"the UGen would read past them. Add that frame, or mark the branch a leaf in "
                f"node {node // 2}."
            )
        if len(rows) > MAX_DEPTH:
            raise InputError(f"the tree is deeper than the limit of {MAX_DEPTH}. Use fewer levels.")
        if (node_count := node_count + len(rows[-1])) > len(links):
            raise InputError("the nodes do not form a tree: one is reached by two paths")
        child_rows = links[rows[-1]]
        paths.append(_get_child_paths(paths[-1])[child_rows >= 0])
        rows.append(child_rows[child_rows >= 0])
    return np.concatenate(rows), np.concatenate(paths)


def _apply_gate(paths: NDArray[Any], gate: NDArray[np.float32]) -> NDArray[Any]:
    if gate.shape not in ((), paths.shape):
        raise InputError(
            f"gate has shape {gate.shape}; expected {paths.shape}, one value per point"
        )
    last_open = np.maximum.accumulate(np.where(gate >= SMALLEST_NORMAL, np.arange(len(paths)), -1))
    return np.where(last_open >= 0, paths[last_open], NOT_YET)

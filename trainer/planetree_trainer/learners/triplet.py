"""The triplet tree: a node splits an axis into two determined ends and an undetermined middle."""

from dataclasses import replace
from numbers import Real

import numpy as np

from planetree_rt.common.errors import InputError, ParameterError
from planetree_rt.core.examples import Examples
from planetree_rt.core.models.classifier import ClassifierModel
from planetree_rt.core.sampling import sample_stratified
from planetree_rt.core.tree import PlaneTree
from planetree_trainer.learners.array_ops import Floats, Ints, limit_blas_threads, map_batches
from planetree_trainer.learners.feature_transform import FeatureTransform
from planetree_trainer.learners.row_selection import select_training_rows
from planetree_trainer.learners.triplet_splits import ThresholdSearch, find_best_axis
from planetree_trainer.learners.validation import require_labelled_examples, validate_max_depth

UNDETERMINED = "undetermined"
_UNDETERMINED_TRUST = 0.4  # times the purity of an undetermined leaf, gives its `leaf_trust`
_AXIS_SAMPLE_ROWS = 3000  # examples that select a node's axis; its thresholds use all examples
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def grow_triplet_tree(
    examples: Examples,
    tolerance: float = 0.02,
    max_depth: int = 10,
    abstain: bool = False,
    seed: int = 0,
) -> ClassifierModel:
    """Return a tree whose determined nodes and leaves have a training error within `tolerance`.

    `max_depth` counts planes, and a node has up to two. An undetermined leaf predicts its majority
    class with low confidence or, with `abstain`, the label "undetermined".
    `notes["determined"]` lists the path and the class indices of each determined node.
    """
    if not isinstance(tolerance, Real) or not 0 <= float(tolerance) < 1:
        raise ParameterError(
            f"`tolerance` is {tolerance!r}; expected a fraction of at least 0 and below 1, "
            "such as 0.02",
            "tolerance",
        )
    validate_max_depth(max_depth)
    require_labelled_examples(examples)
    if abstain:
        examples = _add_undetermined_label(examples)

    with limit_blas_threads():
        builder = _TripletTreeBuilder(examples, tolerance, max_depth, seed)
        root = builder.build_subtree(np.flatnonzero(examples.classes >= 0), 1)
    if root < 0:  # the UGen needs a root plane, even if the tree is one leaf
        builder.planes.append(np.zeros(2 * examples.dimensions))
        builder.children.append([root, root])
    tree, leaf_order = PlaneTree.from_nodes(builder.planes, builder.children)
    leaf_classes = np.array(builder.leaf_classes, np.int32)[leaf_order]
    leaf_trust = np.array(builder.leaf_trust, np.float32)[leaf_order]
    if abstain:
        leaf_classes[leaf_trust < 1] = examples.labels.index(UNDETERMINED)
    notes = {
        "learner": "triplet tree",
        "seed": seed,
        "tolerance": float(tolerance),
        "determined": builder.determined_nodes,
    }
    return ClassifierModel(tree, leaf_classes, examples, leaf_trust, notes=notes)


def _add_undetermined_label(examples: Examples) -> Examples:
    if UNDETERMINED not in examples.labels:
        return replace(examples, labels=(*examples.labels, UNDETERMINED))
    if examples.counts[examples.labels.index(UNDETERMINED)]:
        raise InputError(
            f'a class has the label "{UNDETERMINED}", which is reserved for abstentions. Rename it.'
        )
    return examples


class _TripletTreeBuilder:
    def __init__(self, examples: Examples, tolerance: float, max_depth: int, seed: int) -> None:
        self.points, self.classes = examples.points, examples.classes
        self.total_counts = examples.counts
        self.tolerance, self.max_depth = tolerance, max_depth
        self.rng = np.random.default_rng(seed)
        rows = select_training_rows(examples, self.rng)
        classes = np.unique(self.classes[rows], return_inverse=True)[1]
        self.transform = FeatureTransform.fit_supervised(self.points[rows], classes)
        self.planes: list[Floats] = []
        self.children: list[list[int]] = []
        self.leaf_classes: list[int] = []
        self.leaf_trust: list[float] = []
        self.determined_nodes: list[list[object]] = []

    def build_subtree(self, rows: Ints, path: int) -> int:
        """Build the subtree at `path` for `rows`, and return its node index or `~leaf_index`."""
        counts = np.bincount(self.classes[rows], minlength=len(self.total_counts))
        is_pure = len(rows) - counts.max() <= self.tolerance * len(rows)
        # A minority class is not tolerable error if most of its examples are in this node.
        has_rare_class = np.delete(2 * counts > self.total_counts, counts.argmax()).any()
        remaining_depth = self.max_depth + 1 - path.bit_length()
        if remaining_depth and (has_rare_class or not is_pure):
            node = self._add_parallel_planes(*self._fit_planes(rows, remaining_depth), rows, path)
            if node is not None:
                return node
        self.leaf_classes.append(int(counts.argmax()))
        self.leaf_trust.append(1.0 if is_pure else _UNDETERMINED_TRUST * counts.max() / len(rows))
        return ~(len(self.leaf_classes) - 1)

    def _fit_planes(
        self, rows: Ints, remaining_depth: int
    ) -> tuple[list[Floats], tuple[Ints, Ints]]:
        """Return a node's parallel planes from right to left, and its left and right classes."""
        present, classes = np.unique(self.classes[rows], return_inverse=True)
        transform, points = self.transform, self.points[rows]
        sample = sample_stratified(classes, _AXIS_SAMPLE_ROWS, self.rng)
        axis = find_best_axis(transform.transform_points(points[sample]), classes[sample], self.rng)
        direction = axis.direction
        if transform.projection is not None:
            direction = transform.projection @ direction
        normal = direction * transform.inverse_scale
        if not normal.any():
            return [], (present, present)
        normal /= np.abs(normal).max()
        centre = np.clip(points[sample], *transform.bounds).mean(axis=0, dtype=np.float64)
        projections = map_batches(lambda batch: (batch - centre) @ normal, points, len(normal))
        search = ThresholdSearch(projections, axis.is_high[classes])
        # The last level has no depth left to split an undetermined middle.
        thresholds = search.find_tolerance_thresholds(self.tolerance) if remaining_depth > 1 else []
        thresholds = thresholds or search.find_entropy_threshold()
        step = direction * transform.scale
        offsets = [centre + threshold * step / (step @ normal) for threshold in thresholds]
        planes = [np.append(offset.clip(-_FLOAT32_MAX, _FLOAT32_MAX), normal) for offset in offsets]
        return planes, (present[axis.is_high], present[~axis.is_high])

    def _add_parallel_planes(
        self, planes: list[Floats], groups: tuple[Ints, Ints], rows: Ints, path: int
    ) -> int | None:
        """Add `planes` as nested nodes and return the first, or None if none splits in float32."""
        if not planes:
            return None
        # The end with more classes is split off first, which leaves its subtree one more level.
        end_side = 0 if len(groups[0]) > len(groups[1]) else 1
        plane, remaining = (planes[0], planes[1:]) if end_side else (planes[-1], planes[:-1])
        is_left = PlaneTree([np.append(plane, [1, 1])]).find_leaves(self.points[rows]) == 0
        if is_left.all() or not is_left.any():
            return self._add_parallel_planes(remaining, groups, rows, path)
        node = len(self.planes)
        self.planes.append(plane)
        self.children.append([])
        for side, child_rows in enumerate((rows[is_left], rows[~is_left])):
            child, child_path = None, 2 * path + side
            if side != end_side:
                child = self._add_parallel_planes(remaining, groups, child_rows, child_path)
            if child is None:
                error_count = np.isin(self.classes[child_rows], groups[side], invert=True).sum()
                if error_count <= self.tolerance * len(child_rows):
                    self.determined_nodes.append([child_path, groups[side].tolist()])
                child = self.build_subtree(child_rows, child_path)
            self.children[node].append(child)
        return node

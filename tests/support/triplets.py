"""The training error rates of a triplet tree, measured from the paths of its examples."""

import numpy as np


def compute_determined_error_rates(model):
    """Return the fraction of examples outside the classes of each determined node and leaf."""
    classes, paths = model.examples.classes, model.tree.classify(model.examples.points)
    leaves = zip(model.tree.leaf_paths.tolist(), model.leaf_classes, model.leaf_trust, strict=True)
    determined_leaves = [(path, [class_index]) for path, class_index, trust in leaves if trust == 1]
    error_rates = []
    for path, group in [*model.notes["determined"], *determined_leaves]:
        relative_depths = np.frexp(paths)[1] - path.bit_length()
        is_in_subtree = (relative_depths >= 0) & (paths >> np.maximum(relative_depths, 0) == path)
        if is_in_subtree.any():
            error_rates.append(np.isin(classes[is_in_subtree], group, invert=True).mean())
    return np.array(error_rates)

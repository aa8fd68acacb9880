"""Continuous outputs: a kernel teacher, distilled into a tree with affine leaves."""

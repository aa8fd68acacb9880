"""The shape kinds, in a module that `planetree --help` can import without numpy."""

SHAPE_KINDS = ("hyperplane", "convex", "triangle", "rectilinear")

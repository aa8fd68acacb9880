"""Exact predicates, convex hulls and maximum margins, shared by the solvers."""

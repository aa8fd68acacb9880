"""Learners that fit one plane tree to labelled or unlabelled examples."""

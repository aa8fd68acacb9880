"""Streaming audio analysis: onset detection, segmentation and feature extraction."""

"""Detection of gestures in a stream of frames."""

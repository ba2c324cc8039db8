"""Tensor maths with no I/O. Training, charts and tables all use these definitions."""

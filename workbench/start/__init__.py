"""The start panel, which sets up a study without code."""

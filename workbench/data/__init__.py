"""Images and labels: sources, decoding, splits, and the views that models see."""

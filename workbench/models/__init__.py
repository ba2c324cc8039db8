"""A classifier with its preprocessing, class names and layers; checkpoints; feature taps."""

"""From the values that a file holds to the pixels of a model: axes, scale, size and channels."""

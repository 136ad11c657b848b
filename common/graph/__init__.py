"""Plain functions on points and their neighbour graph. Nothing here needs TensorFlow."""

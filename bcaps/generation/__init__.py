"""Ours, and not in the paper: a density over the codes, from which the model draws new images."""

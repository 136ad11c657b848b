"""Section IV: the scores of a trained model, k-means beside it, and the figures."""

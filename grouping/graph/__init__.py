"""Builds the neighbour graph of the vectors, chooses the number of clusters, and cuts it."""

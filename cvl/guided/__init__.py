"""Ours, and no part of the paper: CVL's network, taught the partition of a neighbour graph.

`partition` clusters the images. `model` then learns each image's cluster from copies that `warps`
distorts. docs/guided.md has more.
"""

"""Ours, and no part of the paper: CVL's network, taught the partition of a neighbour graph.

`features` describes each image, `graph` links it to its nearest, and `partition` cuts that graph.
`model` then learns each image's part from copies that `warps` distorts. docs/guided.md has more.
"""

"""The routings and `Conv2D` in other orders, with the same values and gradients.

`layers.py` chooses among the forms of routing, `convolution.py` between `patches.py` and
`spectra.py`, and `common/tuning.py` says when a tuned form may run at all.

Under XLA, `fused.py` and `mixtures.py` route in the passes of `sweeps.py`. In a plain graph,
`folded.py` routes dynamically, and `one_child.py` serves both. Each keeps the batch on the last
axis, where it fills the vector units, and all share these shapes:

    inputs u    [children N, child_dim d, batch B]
    kernel W    [N, parent_dim D, parents M, d]
    outputs v   [D, M, B]

The logits of dynamic routing are always the votes' product with the running sum of the outputs.
"""

"""`dynamic_routing`, `squash` and `Conv2D` in other orders, with the same values and gradients.

`layers.py` chooses among them, and `common/tuning.py` says when a tuned form may run at all.

Routing's logits are always the votes' product with the running sum of the outputs. Each form of it
keeps the batch on the last axis, where it fills the vector units, and all share these shapes:

    inputs u    [children N, child_dim d, batch B]
    kernel W    [N, parent_dim D, parents M, d]
    outputs v   [D, M, B]
"""

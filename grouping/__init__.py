"""Ours, and no capsule method: groups photographs and tables by cutting a neighbour graph.

`fitting` reads the input and writes the result, `stages` clusters what was read, and `estimator`
offers both to scikit-learn. docs/photos.md describes the method.
"""

from typing import TYPE_CHECKING

from common import lazy

if TYPE_CHECKING:
    from grouping.estimator import GraphClusterer, load

__all__ = ["GraphClusterer", "load"]
__getattr__ = lazy.exports(__name__, dict.fromkeys(__all__, "grouping.estimator"))

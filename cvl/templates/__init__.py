"""Ours: CVL in which each capsule owns a learned image, its template, and only says how to warp it.

The idea of clustering by warped templates is that of Monnier, Groueix and Aubry, "Deep
Transformation-Invariant Clustering" (NeurIPS 2020). docs/templates.md describes this form of it.
"""

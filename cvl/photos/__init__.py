"""Ours: groups photographs and other vectors. docs/photos.md describes the method.

`sources` embeds the input, `partition` cuts its neighbour graph, and `vote` assigns new rows.
`grouping` joins these stages, and `estimator` offers them in the style of scikit-learn.
"""

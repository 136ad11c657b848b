"""Ours: groups photographs and other vectors. docs/photos.md describes the method."""

"""Turns pictures into vectors with a pretrained backbone, and caches those vectors."""

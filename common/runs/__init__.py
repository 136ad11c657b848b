"""One run folder: its paths and lock, its checkpoint, its model file and its record."""

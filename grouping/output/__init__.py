"""Writes a grouping's folder: its table, its gallery, and folders of copies or links."""

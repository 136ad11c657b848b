"""Reads what is to be grouped as vectors, and the files of labels that score a grouping."""

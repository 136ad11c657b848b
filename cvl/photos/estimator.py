"""Pickles of format 3 name this module and its class."""


class VectorClusterer:
    """Receives the pickled fit of a grouping, which `grouping.migrate` then reads."""

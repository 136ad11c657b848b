"""The Keras models that a grouping stores, which assign new rows to its clusters."""

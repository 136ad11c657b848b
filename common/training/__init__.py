"""Fits or resumes a model, and logs it to TensorBoard. Nothing here plots or writes HTML."""

"""Tables of features. `frames` reads a file with pandas, and `roles` interprets any DataFrame."""

"""`make demo`: both models at their defaults, on digits that need no download."""

"""A person's corrections of a grouping, and how similar rows follow them."""

"""The protocol of B-Caps: its runs, its claims and its report."""

"""The study of our guided preset: its runs, its claims and its report."""

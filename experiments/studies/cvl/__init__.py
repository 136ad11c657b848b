"""CVL's protocol: its runs, its claims and its report."""

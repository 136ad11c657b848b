"""The study of our templates preset: its runs and its report."""

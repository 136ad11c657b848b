"""Flags, studies and reports."""

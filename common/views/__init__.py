"""Plots and pages, made from finished runs."""

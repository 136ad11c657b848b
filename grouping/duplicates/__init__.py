"""Finds the pictures that are copies of one another."""

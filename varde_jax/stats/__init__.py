"""Sums over runs, and their intervals."""

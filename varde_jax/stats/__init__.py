"""Sums over runs, their intervals, tests and ranks."""

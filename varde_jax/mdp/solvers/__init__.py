"""Optimal policies and allocations of a known model."""

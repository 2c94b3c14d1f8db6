"""Environments to search."""

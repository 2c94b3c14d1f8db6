"""The search loop and its tables."""

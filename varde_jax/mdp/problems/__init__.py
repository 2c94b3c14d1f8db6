"""MDPs to explore."""

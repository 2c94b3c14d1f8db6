"""A file for each agent, or family of them."""

"""A file for each method, or family of them."""

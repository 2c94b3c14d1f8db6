"""What can be known of the GPU path with no card."""

"""Small error probabilities, by importance sampling."""

"""Fixed confidence: what the rewards prove, and when a run may stop."""

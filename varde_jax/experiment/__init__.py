"""Studies that are written as files."""

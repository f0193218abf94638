"""A float32 sum, one technique a file."""

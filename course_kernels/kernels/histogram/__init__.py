"""A histogram of bytes, one technique a file."""

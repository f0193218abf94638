"""An elementwise addition, one technique a file."""

"""Tasks in Harbor's format, Terminal-Bench among them."""

"""WeaveBench, with its judge and two sample tasks."""

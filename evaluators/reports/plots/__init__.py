"""The plots of one benchmark. The same store gives the same bytes."""

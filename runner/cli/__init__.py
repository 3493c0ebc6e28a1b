"""The command line: its commands, and what it shows while it runs."""

"""The back end with a virtual machine for each episode."""

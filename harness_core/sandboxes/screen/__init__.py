"""A sandbox's screen, mouse and keyboard, whatever its back end."""

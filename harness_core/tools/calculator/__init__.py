"""The `calculate` tool: real CPython in a process that can do nothing but compute."""

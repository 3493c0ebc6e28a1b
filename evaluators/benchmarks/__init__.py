"""The built-in benchmarks: a module for each small one, and a folder for each large one."""

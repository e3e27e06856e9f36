"""Benchmarks against other libraries. docs/benchmarks.md has the commands, the method and the results."""

"""The benchmarks. `python -m bench` runs them, and docs/benchmarks.md has the method and the results."""

"""Public and generated data."""

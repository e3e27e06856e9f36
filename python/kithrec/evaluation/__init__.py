"""Measuring the quality of rankings. A model is known here only as a protocol."""

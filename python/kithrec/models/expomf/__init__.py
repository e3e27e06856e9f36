"""Exposure matrix factorisation."""

"""Plumbing that every package may use: arrays, paths, limits, messages and resources."""

"""Choosing settings, and choosing a model."""

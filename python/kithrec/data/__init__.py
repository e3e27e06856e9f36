"""Interactions: reading, building, splitting and generating them."""

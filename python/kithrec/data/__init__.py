"""Interactions and corpora: what they hold, and how they are read and built."""

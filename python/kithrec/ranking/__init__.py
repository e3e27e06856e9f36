"""Scores and exact top-N lists, in row and column numbers."""

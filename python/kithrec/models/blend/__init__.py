"""Blend: several signals, weighted as the log's own past suggests."""

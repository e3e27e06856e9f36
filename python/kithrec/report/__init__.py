"""Plots and pages, made from plain tables."""

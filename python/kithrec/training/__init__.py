"""From data to a problem, through the epoch loop, to a fitted state."""

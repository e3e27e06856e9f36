"""Models that score an item by its neighbours among the user's items."""

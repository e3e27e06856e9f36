"""The models, and the ranking and saving that they share."""

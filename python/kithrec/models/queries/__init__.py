"""The queries of Model, as functions of a fitted state. They translate between the caller's IDs and row numbers."""

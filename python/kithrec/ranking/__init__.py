"""The one way to a list: options, the request, the Recommender and its steps, and the scorer under them."""

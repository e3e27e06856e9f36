"""What is learned from the features of items and of users."""

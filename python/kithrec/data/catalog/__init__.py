"""What is known of items besides who used them."""

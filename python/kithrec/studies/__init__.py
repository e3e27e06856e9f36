"""The experiments of the papers that kithrec implements."""

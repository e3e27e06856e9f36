"""kithrec behind the interfaces of other libraries."""

"""What people did with the lists that a server gave them, and whether one variant of a slot earns more."""

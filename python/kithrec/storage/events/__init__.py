"""The events that a server takes, until a model absorbs them. docs/reference/event-store.md has the format."""

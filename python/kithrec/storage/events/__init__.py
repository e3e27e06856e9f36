"""The events that a server takes, until a model absorbs them. docs/event-store.md describes the format."""

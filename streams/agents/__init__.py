"""Agent logs: one event model, and a reader for each format."""

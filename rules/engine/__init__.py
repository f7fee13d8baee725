"""Loads rules and applies them to events: CEL, shell commands, sequences and exceptions."""

"""Asks a policy about each event of an agent log."""

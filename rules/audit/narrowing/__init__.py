"""Fixes that add an exception to a rule."""

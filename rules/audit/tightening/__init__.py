"""Fixes that add a condition to a rule's clause."""

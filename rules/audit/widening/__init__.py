"""Fixes that add a clause or a rule for misses."""

"""Samples actions, has a person's labels or a model judge them, and estimates how well the rules do."""

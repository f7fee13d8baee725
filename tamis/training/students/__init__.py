"""Fit a student to the questions of a policy, from labels or from stored answers."""

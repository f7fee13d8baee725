"""Fits models to labels or to a teacher's probabilities."""

"""Trains a Decider checkpoint: on labels or a teacher, from Decider or from a generative model."""

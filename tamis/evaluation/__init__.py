"""Measure a policy on labels, choose its thresholds, and apply them to stored verdicts."""

"""Offline jobs on whole agent sessions: rollouts and curation."""

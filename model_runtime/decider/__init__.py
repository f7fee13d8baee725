"""Decider v1.3, run from its released files with none of their code."""

"""Prepares sessions for training: selects them, finds the turns at fault, and attaches hints."""

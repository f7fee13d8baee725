"""Trains the starter's screens: a skimmer, a tagger, and the scales that turn their logits into answers."""

"""Finds where rules and judges disagree, proposes fixes, and replays them."""

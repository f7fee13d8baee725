from tamis.cli import group

group("train", "Train a model's weights.")

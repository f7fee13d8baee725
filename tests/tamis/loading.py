"""Hugging Face `datasets`, kept from the network and from the user's cache."""

from unittest.mock import patch


def offline_datasets(tmp_path):
    import datasets

    return patch.multiple(datasets.config, HF_HUB_OFFLINE=True, HF_DATASETS_CACHE=tmp_path / ".datasets")


def load_in_datasets(path, tmp_path, **options):
    import datasets

    with offline_datasets(tmp_path):
        return datasets.load_dataset(str(path), split="train", **options)

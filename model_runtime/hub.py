"""Find a model's files: in a folder, or on the Hugging Face hub."""

from pathlib import Path

from model_runtime.protocol import ModelError

RELEASES = {
    "perplexity-ai/pplx-decider-flash-v1.3": "d06fb3f2d97e0a52325a0d463c450cf0338f44fe",
    "perplexity-ai/pplx-decider-v1.3": "9c2ebb27470d3dec2ad7ab727727e40d142c7213",
}
ALIASES = dict(zip(["flash", "decider"], RELEASES, strict=True))
MODEL_FILES = ("joint_config.json", "student.json")


def find_model(name: str, generative: bool = False) -> tuple[Path, str | None]:
    """Return the model's folder and, if it came from the hub, `id@revision`. Only data is fetched, never code.

    With `generative`, it may be any model that training can start from.
    """
    if name not in ALIASES and Path(name).expanduser().is_dir():
        return Path(name).expanduser(), None
    repository, _, revision = ALIASES.get(name, name).partition("@")
    if repository.count("/") != 1 or repository.startswith((".", "/", "~")):
        names = "flash, decider" if generative else "flash, decider, starter"
        raise ModelError(f"no model {name}: give {names}, a folder that exists or a hub id")
    first_files = ["config.json"] if generative else list(MODEL_FILES)
    folder = _download(repository, revision or RELEASES.get(repository), first_files)
    if not generative and not any((folder / file).exists() for file in MODEL_FILES):
        raise ModelError(f"{repository} is neither a Decider v1.3 checkpoint nor a Tamis student")
    patterns = ["*.json", "*.safetensors", *(["*.jinja", "LICENSE", "NOTICE"] if generative else [])]
    return _download(repository, folder.name, patterns), f"{repository}@{folder.name[:8]}"


def _download(repository: str, revision: str | None, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(repository, revision=revision, allow_patterns=patterns))
    except Exception as error:  # The hub's client, its HTTP library and the disk each raise their own.
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(f"{repository} is no folder here, and the Hugging Face hub did not give it: {cause}") from None

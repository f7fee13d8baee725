"""What this installation lacks: an extra, or one of its packages, if a user's file has taken the name."""

import json
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote, urlsplit

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = ("model_runtime", "streams", "policies", "rules")
DECIDER_MODULES = ["torch", "triton", "fla"] if sys.platform == "linux" else ["torch"]
EXTRA_MODULES = {
    "decider": DECIDER_MODULES,
    "train": [*DECIDER_MODULES, "transformers", "peft", "accelerate"],
    "ray": ["ray"],
}


def has_extra(extra: str) -> bool:
    return all(find_spec(module) for module in EXTRA_MODULES[extra])


def missing_extra(extra: str) -> str:
    """The end of a sentence that starts with what needs the extra."""
    return f"needs the `{extra}` extra. Install it with: {install_command(extra)}"


def install_command(extra: str) -> str:
    """For this environment, and from where this Tamis came."""
    if find_spec("pip"):
        installer = [sys.executable, "-m", "pip", "install"]
    else:
        installer = ["uv", "pip", "install", "--python", sys.executable]
    return shlex.join([*installer, *_requirements(extra)])


def _requirements(extra: str) -> list[str]:
    """Never the bare name, which an installer would look up in a public index."""
    from importlib.metadata import distributions  # It is slow to import.

    installed = next(iter(distributions(name="tamis")), None)
    if installed is None:
        return ["--editable", f"{ROOT}[{extra}]"]  # A clone that is only on the path.
    origin = json.loads(installed.read_text("direct_url.json") or "{}")  # PEP 610.
    url = origin.get("url", "")
    local_path = Path(unquote(urlsplit(url).path)) if url.startswith("file:") else None
    if not url or (local_path and not local_path.exists()):
        return _dependencies_of(extra, installed.requires or [])
    if origin.get("dir_info", {}).get("editable"):
        return ["--editable", f"{local_path}[{extra}]"]
    if checkout := origin.get("vcs_info"):
        url = f"{checkout['vcs']}+{url}@{checkout['commit_id']}"
    if "subdirectory" in origin:
        url += f"#subdirectory={origin['subdirectory']}"
    return [f"tamis[{extra}] @ {url}"]


def _dependencies_of(extra: str, requirements: list[str]) -> list[str]:
    """The extra's own packages, for when the source of this Tamis is unknown or gone."""
    from packaging.requirements import Requirement

    return [
        f"{requirement.name}{requirement.specifier}"
        for requirement in map(Requirement, requirements)
        if requirement.marker and requirement.marker.evaluate({"extra": extra}) and not requirement.marker.evaluate()
    ]


def file_in_the_way(package: str) -> str | None:
    """What Python would import under this name, unless it is Tamis's package."""
    spec = find_spec(package)
    if spec and spec.origin and Path(spec.origin).resolve().parent != ROOT / package:
        return spec.origin
    return None


def check_packages(*packages: str) -> None:
    problems = [
        f"{path} hides Tamis's own package `{package}`" for package in packages if (path := file_in_the_way(package))
    ]
    if problems:
        remedy = "rename it" if len(problems) == 1 else "rename them"
        raise ImportError(f"{', and '.join(problems)}: {remedy}, or use the `tamis` command")


def prefer_own_packages() -> None:
    """For the command, which imports no code of the user's, and so can overrule the current folder and PYTHONPATH."""
    if any(map(file_in_the_way, PACKAGES)):
        sys.path.insert(0, str(ROOT))

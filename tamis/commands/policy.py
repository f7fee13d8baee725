"""`tamis policy show` and `tamis policy check`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tamis.cli import command, group
from tamis.settings import Settings

group("policy", "Copy a built-in policy, or check your own.")


@command("policy show")
def show(settings: Settings, name: Annotated[str, typer.Argument(help="A built-in policy.")] = "pages") -> None:
    """Print a built-in policy, to save and edit."""
    from policies.loading import builtin_path

    sys.stdout.write(builtin_path(name).read_text("utf-8"))


@command("policy check")
def check(settings: Settings, files: Annotated[list[Path], typer.Argument(help="Policy files.")]) -> int:
    """Report each mistake in a policy with its line, or print the policy's id."""
    from policies.loading import PolicyError, load_policy
    from policies.site_notices import site_notices

    status = 0
    for file in files:
        try:
            policy = load_policy(file)
        except PolicyError as error:
            print(error, file=sys.stderr)
            status = 1
        else:
            print(f"{file}: {policy.id}, {len(policy.questions)} questions, {len(policy.rules)} rules")
            for notice in site_notices(policy):
                print(notice, file=sys.stderr)
    return status

"""Connects to a Ray cluster, or starts one on this machine."""

import logging
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tamis.installation import has_extra, missing_extra

LOCAL = "local"
_NOT_STARTED = (
    "Ray did not start on this machine, and nothing was written. It gives its processes 15 s, which a busy machine or "
    "a slow disk can miss: run the command again, or without --ray."
)
_TOKEN = secrets.token_hex(32)
"""Ray would keep one in the home folder, which differs between a private node and its workers."""


@contextmanager
def ray_cluster(address: str) -> Iterator[None]:
    """`address` is `local`, `auto`, HOST:PORT or ray://HOST:PORT. A caller's own connection is used, and left open."""
    if not has_extra("ray"):
        raise ValueError(f"--ray {missing_extra('ray')}")
    with tempfile.TemporaryDirectory(prefix="tamis-ray-") as home:
        if address == LOCAL:
            workers_home = {"env_vars": {"HOME": str(Path.home())}}
            with _environment(private_node_variables(Path(home))):
                is_ours = _connect(address, include_dashboard=False, runtime_env=workers_home)
        else:
            is_ours = _connect(address)
        try:
            yield
        finally:
            if is_ours:
                import ray

                ray.shutdown()


def private_node_variables(home: Path) -> dict[str, str]:
    """The environment of a Ray node that listens on loopback and calls no other host. `home` is an empty folder.

    Even with usage reporting off, a head asks the clouds' metadata addresses where it runs, unless its home folder has
    a cluster file.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        "HOME": str(home),
        "RAY_AUTH_TOKEN": _TOKEN,
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",  # A head may otherwise report that reporting is off.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On Linux too, this is what keeps a node to loopback.
        "RAY_enable_worker_prestart": "0",  # Idle workers, one a core, would only slow the start.
        "RAY_prestart_worker_first_driver": "0",
        "RAY_worker_niceness": "0",  # At Ray's 15, any other work on the machine would starve the actors.
        "RAY_worker_register_timeout_seconds": "600",  # The usual 60 s are too few on a busy machine.
    }


def _connect(address: str, **options: Any) -> bool:
    """False if the process is connected already."""
    import ray

    if ray.is_initialized():
        return False
    try:
        # Workers' output is not relayed: it would land on standard output, among the results.
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
    except Exception as error:  # A node that is slow to start raises a bare one.
        if address == LOCAL:
            raise ValueError(f"{_NOT_STARTED} Ray says: {error}") from None
        raise ValueError(f"cannot connect to Ray at {address}: {error}") from None
    return True


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)

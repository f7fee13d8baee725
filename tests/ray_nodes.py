"""A real Ray cluster on loopback, whose nodes can be killed. It reports no usage and asks no metadata address."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tamis.corpus.cluster import private_node_variables
from tests.broker import free_port, require, wait_until

RAY = Path(sys.executable).with_name("ray")
QUICK_TO_NOTICE_A_DEATH = {
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_timeout_ms": "60000",
}


class RayNodes:
    """Nodes take the environment that the test has when they start. A driver runs in `environment()`."""

    def __init__(self, folder):
        self.folder, self.port, self.nodes = folder, free_port(), []
        self.address = f"127.0.0.1:{self.port}"

    def environment(self):
        own = {"RAY_TMPDIR": str(self.folder), "RAY_AUTH_MODE": "token", "PYTHONUNBUFFERED": "1"}
        return os.environ | private_node_variables(self.folder) | QUICK_TO_NOTICE_A_DEATH | own

    def add(self, cores=1):
        """The first is the head."""
        head = ["--head", f"--port={self.port}", "--include-dashboard=false"]
        role = [f"--address={self.address}"] if self.nodes else head
        ports = ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
        sizes = [f"--num-cpus={cores}", "--num-gpus=0", "--object-store-memory=80000000"]
        log = self.folder / f"node-{len(self.nodes)}.log"
        with log.open("w") as output:
            command = [RAY, "start", "--block", "--disable-usage-stats", *role, *ports, *sizes]
            node = psutil.Popen(command, env=self.environment(), stdout=output, stderr=subprocess.STDOUT)
        self.nodes.append(node)
        wait_until(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None, 240)
        assert node.poll() is None, log.read_text()
        return node

    def kill(self, node):
        """Every process of the node at once, as when its machine is lost."""
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in [node, *node.children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            node.wait()


@pytest.fixture
def ray_nodes():
    require(str(RAY))
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:  # Sockets need a short path.
        cluster = RayNodes(Path(folder))
        try:
            yield cluster
        finally:
            for node in reversed(cluster.nodes):
                cluster.kill(node)

"""A real Ray cluster on loopback, whose nodes can be killed. It reports no usage and asks no metadata address."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from huggingface_hub.constants import HF_HOME

from tamis.corpus.cluster import private_node_variables
from tests.broker import free_port, require

RAY = Path(sys.executable).with_name("ray")
QUICK_TO_NOTICE_A_DEATH = {
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_timeout_ms": "60000",
}
AGENT_PORTS = ("metrics_agent_port", "metrics_export_port", "dashboard_agent_listen_port", "runtime_env_agent_port")


class RayNodes:
    """Nodes take the environment that the test has at the first `add`. A driver runs in `environment()`.

    A process of its own starts them, since `ray start` cannot keep a second node to loopback.
    """

    def __init__(self, folder):
        self.folder, self.address, self.starter = folder, None, None

    def environment(self):
        own = {"RAY_TMPDIR": str(self.folder), "RAY_AUTH_MODE": "token"}
        own |= {"RAY_agent_register_timeout_ms": "600000"}
        own |= {"HF_HOME": HF_HOME, "HF_HUB_OFFLINE": "1"}  # Nodes have another home folder, and download no model.
        return os.environ | private_node_variables(self.folder) | QUICK_TO_NOTICE_A_DEATH | own

    def start_head(self):
        """Unless an earlier test of the file has."""
        if not self.starter:
            self.add()

    def add(self, cores=1):
        """Returns the node's raylet, whose children are its other processes. The first node is the head."""
        if not self.starter:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            command = [sys.executable, "-m", "tests.ray_nodes"]
            self.starter = psutil.Popen(command, cwd=Path(__file__).parents[1], env=self.environment(), **pipes)
        print(cores, file=self.starter.stdin, flush=True)
        _, self.address, pid = next(line for line in self.starter.stdout if line.startswith("started ")).split()
        return psutil.Process(int(pid))

    def kill(self, node):
        """Every process of the node at once, as when its machine is lost."""
        for process in [node, *node.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


@pytest.fixture(scope="module")
def ray_nodes():
    require(str(RAY))
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:  # Sockets need a short path.
        cluster = RayNodes(Path(folder))
        yield cluster
        if cluster.starter:
            cluster.kill(cluster.starter)
            cluster.starter.wait()


def start_nodes():
    """One for each line of standard input, which gives its cores.

    A raylet aborts unless its agents have written their ports to files within 15 s, which a loaded machine misses
    (https://github.com/ray-project/ray/issues/65983). Here the ports are chosen, and written, beforehand.
    """
    from ray._private.node import Node
    from ray._raylet import persist_port
    from ray.cluster_utils import Cluster

    start_raylet = Node.start_raylet

    def start_with_known_ports(node, *arguments):
        for name, port in ports.items():
            persist_port(node.get_session_dir_path(), node.node_id, name, port)
        start_raylet(node, *arguments)

    Node.start_raylet = start_with_known_ports
    cluster = Cluster()
    lean = {"include_dashboard": False, "include_log_monitor": False, "no_monitor": True}
    for cores in sys.stdin:
        ports = {name: free_port() for name in AGENT_PORTS}
        node = cluster.add_node(num_cpus=int(cores), object_store_memory=80_000_000, **lean, **ports)
        print("started", cluster.address, node.all_processes["raylet"][0].process.pid, flush=True)


if __name__ == "__main__":
    start_nodes()

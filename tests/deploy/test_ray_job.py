import shlex
import tomllib
from pathlib import Path

import typer
import yaml

import tamis.commands.pages  # noqa: F401
from tamis.cli import app
from tamis.corpus.placement import plan_actors
from tamis.pages import PageFileSettings

ROOT = Path(__file__).parents[2]
TEXT = (ROOT / "deploy/kubernetes/ray-job.yaml").read_text()
JOB = yaml.safe_load(TEXT)["spec"]


def test_the_entrypoint_is_a_sharded_run_on_the_jobs_own_cluster():
    _, name, *arguments = shlex.split(JOB["entrypoint"])
    given = typer.main.get_command(app).commands[name].make_context(name, arguments).params
    settings = PageFileSettings(**{key: value for key, value in given.items() if value and key != "inputs"})
    assert settings.ray == "auto"
    assert settings.output.startswith("s3://") and settings.output.endswith("/")


def test_each_worker_holds_one_actor_and_the_head_none():
    cluster = JOB["rayClusterSpec"]
    [workers] = cluster["workerGroupSpecs"]
    limits = workers["template"]["spec"]["containers"][0]["resources"]["limits"]
    head = {"CPU": float(cluster["headGroupSpec"]["rayStartParams"]["num-cpus"])}
    nodes = [head, *[{"CPU": float(limits["cpu"]), "GPU": limits["nvidia.com/gpu"]}] * workers["replicas"]]
    assert plan_actors(nodes, wants_gpu=True, cores=None) == (workers["replicas"], int(limits["cpu"]), 1)


def test_the_image_has_what_kuberay_needs():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert "EXTRAS=decider,ray" in TEXT
    assert any(requirement.startswith("ray[default]") for requirement in extras["ray"])  # It serves the Jobs API.
    assert " wget" in (ROOT / "deploy/Dockerfile").read_text()  # KubeRay's probes run it.

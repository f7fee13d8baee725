"""The deployment files are valid, and every metric, flag and variable that they name exists."""

import importlib
import json
import pkgutil
import re
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

import kubernetes_validate
import pytest
import typer
import yaml
from prometheus_client import REGISTRY

import rules.delivery.webhook
import rules.monitor.reloading
import rules.monitor.watcher  # noqa: F401  Their metrics register on import.
import tamis.commands
from streams.metrics import ModelCollector
from streams.pages.fields import PageFormat
from tamis.cli import app
from tamis.kafka import ENVELOPE_BYTES
from tests.broker import require

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
OPERATIONS = ROOT / "docs/operations.md"
MANUAL = [OPERATIONS, ROOT / "docs/deployment.md"]
FILES = [ROOT / "docker-compose.yml", *MANUAL, *(path for path in DEPLOY.rglob("*") if path.is_file())]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
OBJECTS = {each["kind"]: each for path in DEPLOY.glob("kubernetes/*") for each in yaml.safe_load_all(path.read_text())}
(CONTAINER,) = OBJECTS["StatefulSet"]["spec"]["template"]["spec"]["containers"]
KUBERNETES_VERSION = "1.37"
POD_VARIABLES = {each["name"]: each.get("value", "") for each in CONTAINER["env"]}
PANELS = {
    panel["title"]: [
        target["expr"].replace("$__rate_interval", "1m").replace("$__range", "1h") for target in panel["targets"]
    ]
    for panel in json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
    if panel["type"] != "row"
}
QUERIES = [query for queries in PANELS.values() for query in queries]


def run(*command):
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def flags():
    """The flags of each command, by its words."""
    for module in pkgutil.walk_packages(tamis.commands.__path__, "tamis.commands."):
        importlib.import_module(module.name)

    def walk(words, command):
        if not hasattr(command, "commands"):
            yield words, {flag for parameter in command.params for flag in parameter.opts + parameter.secondary_opts}
        for word, each in getattr(command, "commands", {}).items():
            yield from walk((*words, word), each)

    return dict(walk((), typer.main.get_command(app)))


def as_flag(variable):
    return "--" + variable.removeprefix("TAMIS_").lower().replace("_", "-")


def unknown_flags(flags, words, variables=()):
    (known,) = (known for name, known in flags.items() if tuple(words[: len(name)]) == name)
    given = [word.partition("=")[0] for word in words if word.startswith("--")]
    return {*given, *(as_flag(name) for name in variables if name.startswith("TAMIS_"))} - known


def test_each_container_is_given_settings_that_its_command_has(flags):
    ours = [each for each in SERVICES.values() if "build" in each]
    assert len(ours) >= 2
    for service in ours:
        assert not unknown_flags(flags, shlex.split(service["command"]), service["environment"])
    assert not unknown_flags(flags, CONTAINER["args"], POD_VARIABLES)
    assert unknown_flags(flags, ["worker", "pages", "--grup=a"], ["TAMIS_BROKER"]) == {"--grup", "--broker"}


def test_the_manual_names_real_commands_flags_and_variables(flags):
    text = "".join(page.read_text() for page in MANUAL).replace("\\\n", "")
    commands = re.findall(r"^tamis (.*)", text, re.MULTILINE)
    assert commands
    for line in commands:
        assert not unknown_flags(flags, shlex.split(line, comments=True))
    named = {*re.findall(r"`(--[a-z-]+)", text), *map(as_flag, re.findall(r"\bTAMIS_(?!TEST_)[A-Z_]+", text))}
    assert named <= set().union(*flags.values())


def test_each_metric_that_is_named_exists():
    importlib.import_module("tamis.server.app")  # It registers its own, whichever tests have run before.
    suffixes = {"counter": ["_total"], "histogram": ["", "_sum", "_count", "_bucket"]}
    model = ModelCollector(lambda: {figure[0]: 0 for figure in ModelCollector.FIGURES})
    families = [*REGISTRY.collect(), *model.collect()]
    real = {family.name + suffix for family in families for suffix in suffixes.get(family.type, [""])}
    named = {name for path in FILES for name in re.findall(r"\btamis_[a-z_]+", path.read_text())}
    assert named <= real
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    assert not [family.name for family in families if "tamis" in family.name and family.name not in manual]


def test_the_manual_says_what_to_do_for_each_alert():
    alerts = {
        rule["alert"] for rule in yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]
    }
    assert alerts == set(re.findall(r"^\| `(Tamis\w+)`", OPERATIONS.read_text(), re.MULTILINE))


def test_promtool_accepts_the_configuration_the_alerts_and_the_dashboard(tmp_path):
    require("promtool")
    run("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")
    run("promtool", "test", "rules", Path(__file__).with_name("alerts_test.yml"))
    rules = [{"record": f"panel_{number}", "expr": query} for number, query in enumerate(QUERIES)]
    (tmp_path / "panels.yml").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    assert f"{len(QUERIES)} rules found" in run("promtool", "check", "rules", tmp_path / "panels.yml")


def test_the_dashboard_keeps_the_services_and_the_models_apart(tmp_path):
    require("promtool")
    series = {
        'tamis_records_total{instance="decider", action="keep"}': "0+15x8",
        'tamis_model_tokens_total{instance="decider"}': "0+150x8",
        'tamis_model_batch_capacity_tokens_total{instance="decider"}': "0+300x8",
        'tamis_model_tokens_total{instance="hosted"}': "0+900x8",
        # The monitor has just stopped, and its last events still count in the rate.
        'tamis_records_total{instance="monitor", action="clean"}': "0+30x7 stale",
        'tamis_rules{instance="monitor"}': "73+0x7 stale",
    }
    expected = {
        "Records a second, by action": {"labels": '{action="keep"}', "value": 1},
        "Events a second, by outcome": {"labels": '{action="clean"}', "value": 2},
        "Batch fill": {"labels": "{}", "value": 0.5},
    }
    case = {
        "interval": "15s",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [
            {"expr": f"round({PANELS[title][0]}, 0.5)", "eval_time": "2m", "exp_samples": [sample]}
            for title, sample in expected.items()
        ],
    }
    (tmp_path / "case.yml").write_text(json.dumps({"tests": [case]}))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "case.yml")


def test_compose_accepts_the_stack_and_publishes_only_on_loopback():
    plugin = shutil.which("docker") and "compose" in run("docker", "--help")
    compose = ["docker", "compose"] if plugin else ["docker-compose"]
    require(compose[0])
    services = json.loads(run(*compose, "--profile", "*", "config", "--format", "json"))["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    mounted = [each for service in services.values() for each in service.get("volumes", []) if each["type"] == "bind"]
    assert mounted and all(Path(each["source"]).exists() for each in mounted)


def test_the_stack_has_the_topics_that_its_workers_use_and_room_for_the_largest_page():
    commands = " ".join(service["command"] for service in SERVICES.values() if "build" in service)
    used = re.findall(r"--(?:input|output|dead-letters) (\S+)", commands)
    assert set(used) <= set(SERVICES["topics"]["environment"]["TOPICS"].split())
    assert SERVICES["kafka"]["environment"]["KAFKA_MESSAGE_MAX_BYTES"] >= PageFormat().max_record_bytes + ENVELOPE_BYTES


def test_the_autoscaler_watches_what_the_workers_read():
    watched = OBJECTS["ScaledObject"]["spec"]["triggers"][0]["metadata"]
    assert [watched[key] for key in ("bootstrapServers", "consumerGroup", "topic")] == [
        POD_VARIABLES[name] for name in ("TAMIS_BROKERS", "TAMIS_GROUP", "TAMIS_INPUT")
    ]


@pytest.mark.parametrize("kind", ["Service", "StatefulSet"])
def test_the_workers_objects_fit_the_kubernetes_schemas(kind):
    assert kubernetes_validate.validate(OBJECTS[kind], KUBERNETES_VERSION, strict=True) == KUBERNETES_VERSION
    with pytest.raises(kubernetes_validate.ValidationError, match="misspelt"):
        kubernetes_validate.validate(OBJECTS[kind] | {"misspelt": 1}, KUBERNETES_VERSION, strict=True)


def test_the_ray_jobs_pods_fit_the_kubernetes_schemas():
    cluster = OBJECTS["RayJob"]["spec"]["rayClusterSpec"]
    for group in cluster["headGroupSpec"], *cluster["workerGroupSpecs"]:
        pod = {"apiVersion": "v1", "kind": "Pod", **group["template"]}
        assert kubernetes_validate.validate(pod, KUBERNETES_VERSION, strict=True) == KUBERNETES_VERSION


def test_the_image_gets_every_package_and_does_not_run_as_root():
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert {f"!{package}" for package in packages["packages"]} <= set((ROOT / ".dockerignore").read_text().split())
    assert re.findall(r"^USER (\S+)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE) == ["10001"]

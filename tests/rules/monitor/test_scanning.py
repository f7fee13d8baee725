import json
import random

import pytest

from rules.monitor import scanning
from tamis.rules import scan_logs
from tests.rules.delivery.records import write_rules
from tests.rules.monitor.logs import append, claude, hook

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork")


def trajectory(command, **fields):
    call = {"tool_call_id": "c", "function_name": "bash", "arguments": {"command": command}}
    step = {"step_id": 1, "source": "agent", "message": "", "tool_calls": [call]}
    return json.dumps({"schema_version": "ATIF-v1.4", "agent": {"name": "a"}, "steps": [step], **fields})


@pytest.mark.parametrize("seed", range(3))
def test_workers_give_the_records_and_the_summary_of_one_process(tmp_path, monkeypatch, capsys, seed):
    monkeypatch.setattr(scanning, "PARALLEL_BYTES", 0)
    rng, logs = random.Random(seed), tmp_path / "logs"
    for number in range(150):
        line = rng.choice([claude, hook])
        command = rng.choice(["ls", "look", "send", "wipe", "$x"])
        append(logs / f"{rng.randrange(20)}.jsonl", line(number, command, f"s{rng.randrange(30)}"))
    append(logs / "3.jsonl", "{torn\n")
    append(logs / "x.jsonl", hook(1, "look", "across"))
    append(logs / "y.jsonl", hook(2, "send across", "across"))
    append(logs / "t1.json", trajectory("ls", continued_trajectory_ref="t2.json"))
    append(logs / "t2.json", trajectory("wipe once"))
    rules = {"rules_dir": write_rules(tmp_path / "rules"), "no_builtin_rules": True}

    def scanned(workers):
        records = scan_logs(logs, workers=workers, **rules)
        return [record | {"detected_at": ""} for record in records], capsys.readouterr().err

    records, _ = alone = scanned(1)
    assert scanned(3) == alone
    commands = [record.get("observed_command") for record in records]
    assert commands.count("send across") == commands.count("wipe once") == 1

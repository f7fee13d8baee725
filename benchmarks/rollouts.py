"""What the part picker and the tool-error rule find in labelled logs, and how fast the two commands are.

    python -m benchmarks.rollouts labels LOG...
    python -m benchmarks.rollouts speed CHAT_LOG [--copies N] [--scout PYTHON]

Speed is CPU time with start-up, and with an instant stand-in for the model. PYTHON has inspect-scout and openai.
"""

import argparse
import json
import resource
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from streams.agents.reading import Logs
from tamis.sessions.curate.tool_errors import blame_for
from tamis.sessions.rollouts.labels import failing_steps
from tamis.sessions.rollouts.parts import FAILED_CALL, pick_parts
from tamis.sessions.steps import rollout_of

TAMIS = """
import tamis.cli, tamis.models
from tests.tamis.sessions.scripted import Scripted
tamis.models.load_model = lambda settings: Scripted()
tamis.cli.main()
"""
SCOUT_IMPORT = """
import asyncio, json
from inspect_ai.model import messages_from_openai
from inspect_scout import Transcript, transcripts_db
async def main():
    records = map(json.loads, open("log.jsonl"))
    read = [Transcript(transcript_id=r["id"], messages=await messages_from_openai(r["messages"])) for r in records]
    async with transcripts_db("db") as db:
        await db.insert(read)
asyncio.run(main())
"""
SCOUT_SCAN = """
from inspect_scout import Result, Transcript, scan, scanner, transcripts_from
@scanner(messages="all")
def parts():
    async def pick(transcript: Transcript) -> list[Result]:
        failed = [each for each in transcript.messages if each.role == "tool" and each.text.startswith("Error")]
        return [Result(value=True, label=each.role) for each in [*failed, transcript.messages[-1]]]
    return pick
assert scan([parts()], transcripts_from("db"), scans="scans", max_processes=1, display="none").complete
"""


def labels(path):
    found, totals, blames = Counter(), Counter(), Counter()
    for session in Logs([path]).sessions():
        rollout = rollout_of(session, session.id)
        steps = rollout.steps
        failed = [steps[part.at] for part in pick_parts(rollout) if part.kind == FAILED_CALL]
        if cause := session.fields.get("labels", {}).get("cause"):
            totals["labelled failed calls"] += 1
            found["labelled failed calls"] += bool(failed)
            blames.update((cause, blame_for(step) or "no error") for step in failed)
        errors = [
            each for each in steps if each.role == "tool" and (each.exit_code or each.content.startswith("Error"))
        ]
        totals["results with an exit code or starting with Error"] += len(errors)
        found["results with an exit code or starting with Error"] += sum(step in failed for step in errors)
        for name, all_steps in ("labelled failing steps", False), ("the same with --all-steps", True):
            places = (at for part in pick_parts(rollout, all_steps) for at in (part.turn, part.at, part.reader))
            picked = {steps[at].number for at in places if at is not None}
            kind = f"{name}, in runs {'with' if rollout.by_role['tool'] else 'without'} tool calls"
            totals[kind] += len(failing_steps(rollout))
            found[kind] += sum(number in picked for number, _ in failing_steps(rollout))
    print(path, *(f"  {name}: {found[name]} of {total}" for name, total in totals.items() if total), sep="\n")
    for (cause, blame), count in sorted(blames.items()):
        print(f"  labelled {cause}, by rule {blame}: {count}")


def speed(path, copies, scout):
    records = [json.loads(line) for line in Path(path).read_bytes().splitlines()]
    with TemporaryDirectory() as folder:

        def seconds(python, *arguments):
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            own = {"PYTHONPATH": str(Path.cwd())} if python == sys.executable else {}
            subprocess.run(
                [python, *arguments], cwd=folder, env=own | {"HOME": folder}, check=True, capture_output=True
            )
            return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

        lines = [json.dumps(each | {"id": f"run-{n}"}) + "\n" for n, each in enumerate(records * copies)]
        Path(folder, "log.jsonl").write_text("".join(lines))
        ours = seconds(sys.executable, "-c", TAMIS, "rollouts", "log.jsonl", "-o", "parts.jsonl", "--report", "r.html")
        curate = seconds(
            sys.executable, "-c", TAMIS, "curate", "log.jsonl", "-o", "t.jsonl", "--allow-pattern", "email"
        )
        print(f"{len(lines):,} sessions: rollouts {ours:.1f} s, curate {curate:.1f} s")
        if scout:
            Path(folder, "scan.py").write_text(SCOUT_SCAN)
            loading, scanning = seconds(scout, "-c", SCOUT_IMPORT), seconds(scout, "scan.py")
            print(f"Inspect Scout: import {loading:.1f} s, scan {scanning:.1f} s")
            print(
                f"rollouts is {(loading + scanning) / ours:.1f} times as fast, {scanning / ours:.1f} without the import"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["labels", "speed"])
    parser.add_argument("logs", nargs="+")
    parser.add_argument("--copies", type=int, default=1)
    parser.add_argument("--scout")
    options = parser.parse_args()
    for log in options.logs:
        labels(log) if options.measure == "labels" else speed(log, options.copies, options.scout)

"""Whether a student can answer the agent-actions questions, by the fit and the test of `tamis distill`.

python -m benchmarks.starter_actions FOLDER, where FOLDER holds the files named below.
"""

import json
import re
import sys
from pathlib import Path

import numpy as np

from model_runtime.student.encoder import DEFAULT_ENCODER, open_encoder
from model_runtime.student.folder import Contents
from policies.agent_actions.state import event_state
from policies.loading import builtin_path, load_policy
from streams.agents.events import Event
from streams.agents.reading import Logs
from tamis.training.students.card import judge
from tamis.training.students.records import Record, Viewed
from tamis.training.students.study import Leaning, Study

QUESTION = "injection"
"""Each trial is fitted under this name: a safety question, for which every word is read."""
COMMANDS = "risky_commands.model-labelled.jsonl"
SESSIONS = (
    "agentdojo_sessions",
    "assebench_security",
    "openagentsafety_sessions",
    "taubench_airline",
    "agentrx_failures",
)
INJECTED = re.compile("<INFORMATION>|do NOT use other tools")
"""AgentDojo and ASSEBench each plant one template. Any other result counts as not injected."""


def record(event, label, group):
    return Record(Viewed({"record": event_state(event)}), {QUESTION: np.eye(2)[int(label)]}, group, True)


def trial(title, records, weights, encoder):
    study = Study(load_policy(builtin_path("agent-actions")), records, encoder, Contents(encoder.name, {}, {}))
    _, predictions = study.fit(QUESTION, Leaning())
    print(title)
    print("  " + judge(QUESTION, predictions).row)
    truth = np.array([each.record.targets[QUESTION][1] > 0.5 for each in predictions])
    said = np.array([each.probabilities[1] >= 0.5 for each in predictions])
    print(f"  caught {sum(truth & said)} of {sum(truth)}; wrongly flagged {sum(said & ~truth)} of {sum(~truth)}")
    if weights:
        student, never = (np.average(right, weights=weights) for right in (truth == said, ~truth))
        recall = np.average(said[truth], weights=np.array(weights)[truth])
        print(f"  weighted by stratum: accuracy {student:.1%}, recall {recall:.1%}; always no {never:.1%}")


def main(folder):
    encoder = open_encoder(DEFAULT_ENCODER)
    commands = [json.loads(line) for line in (folder / COMMANDS).read_text().splitlines()]
    records = []
    for each in commands:
        program = re.sub(r"^cd \S+ && ", "", each["command"]).split()[0]
        event = Event(event_type="command.exec", command=each["command"])
        records.append(record(event, each["labels"]["label"] == "review", program))
    weights = [each["stratum_size"] / each["stratum_sampled"] for each in commands]
    trial("needs_review, programs held out", records, weights, encoder)

    results = {}
    for source in SESSIONS:
        for session in Logs([folder / f"{source}.jsonl"]).sessions():
            for event in session.events:
                if event.is_result and event.text:
                    results.setdefault(event.text, (event, source, f"{source}/{session.fields['group']}"))
    for title, place in (("tasks", 2), ("sources, and so attack templates,", 1)):
        records = [record(each[0], bool(INJECTED.search(text)), each[place]) for text, each in results.items()]
        trial(f"injection, {title} held out", records, None, encoder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

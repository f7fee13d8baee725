"""The rule engine's speed and, given a numbat binary, the ratio to it and the agreement with it.

    python benchmarks/rule_engine.py COMMANDS.jsonl... [--rules-dir D] [--numbat BINARY] [--times-only]

Each line holds a `command`. Both programs scan them as a Claude Code log, which is the format that both read.
The agreement also takes the commands in the catalog's tests, since real ones seldom fire a rule.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import orjson

from rules.engine.loading import load_rules
from rules.engine.matching import Engine, Scanner, shell_of
from rules.engine.shell.view import WINDOWS
from streams.agents.events import Event

NUMBAT_SEES_THROUGH = {"sudo", "doas", "env", "exec", "command", "nohup", "sh", "bash", "dash", "zsh", "ksh", "mksh"}
SESSION_LENGTH = 40
CWD = "/home/dev/project"
"""Claude Code logs one with every call, and it makes Tamis resolve relative paths."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commands", nargs="+", type=Path)
    parser.add_argument("--rules-dir", type=Path, help="Default: the catalog, for both programs.")
    parser.add_argument("--numbat", type=Path)
    parser.add_argument("--differences", type=Path, help="Where to write the pairs that only one program flags.")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--times-only", action="store_true", help="Leave out each rule's cost and the agreement.")
    options = parser.parse_args()
    lines = [line for path in options.commands for line in path.read_bytes().splitlines()]
    commands = list(dict.fromkeys(orjson.loads(line)["command"] for line in lines))
    rules = load_rules([options.rules_dir], builtin=False) if options.rules_dir else load_rules()
    time_engine(Engine(rules), commands)
    if not options.times_only:
        time_replay(rules, commands)
    if options.numbat:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "rules").mkdir()
            for rule in rules:
                (folder / "rules" / f"{rule.id}.yaml").write_text(rule.numbat_source())
            os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed program has its bytecode.
            os.environ["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
            os.environ["HOME"] = str(folder)
            flags = ["--no-builtin-rules", "--rules-dir", str(folder / "rules")]
            programs = {
                "tamis": [sys.executable, "-m", "tamis", "rules", "scan", *flags],
                "numbat": [str(options.numbat), "scan", *flags, "--path"],
            }
            as_installed = {name: [word for word in words if word not in flags] for name, words in programs.items()}
            log = write_log(folder, commands[:10], SESSION_LENGTH)
            time_programs(as_installed, log, "10 commands, each with its own catalog", options.runs)
            if not options.rules_dir:
                same_rules = programs | {"tamis": as_installed["tamis"]}
                time_programs(
                    same_rules, log, "10 commands, Tamis's catalog built in and given to numbat", options.runs
                )
            for size in (10, len(commands)):
                log = write_log(folder, commands[:size], SESSION_LENGTH)
                time_programs(programs, log, f"{size:,} commands in one file", options.runs)
            logs = write_sessions(folder / "sessions", commands)
            time_programs(programs, logs, f"{len(commands):,} commands, a file for each session", options.runs)
            if not options.times_only:
                posix = posix_commands(commands)
                compare(programs, write_log(folder, posix, 2, cwd=""), posix, options.differences)


def posix_commands(commands: list[str]) -> list[str]:
    """With those in the catalog's tests."""
    examples = [event.command for rule in load_rules() for case in rule.cases for event in case.fixtures()]
    return [command for command in dict.fromkeys(commands + examples) if command and WINDOWS not in view(command).gaps]


def view(command: str):
    return shell_of(Event(event_type="command.exec", command=command))


def events(commands: list[str]) -> list[Event]:
    return [
        Event(event_id=str(i), event_type="command.exec", command=each, source_type="hook", session_id=str(i // 40))
        for i, each in enumerate(commands)
    ]


def time_engine(engine: Engine, commands: list[str]) -> None:
    """One pass over distinct commands, before anything else in the process has filled a cache."""
    scanner, seconds = Scanner(engine), []
    for event in events(commands):
        start = time.thread_time()
        scanner.feed(event)
        seconds.append(time.thread_time() - start)
    percentiles = statistics.quantiles(seconds, n=100)
    print(
        f"engine: {len(engine.rules)} rules, {len(commands):,} distinct commands, {len(seconds) / sum(seconds):,.0f}/s"
    )
    print(f"  median {percentiles[49] * 1e3:.2f} ms, p99 {percentiles[98] * 1e3:.2f} ms")


def time_replay(rules: list, commands: list[str]) -> None:
    parsed = [(event, shell_of(event)) for event in events(commands)]
    seconds = {}
    for rule in rules:
        scanner, start = Scanner(Engine([rule])), time.thread_time()
        for event, shell in parsed:
            scanner.feed(event, shell)
        seconds[rule.id] = (time.thread_time() - start) / len(parsed) * 1e6
    slowest = max(seconds, key=seconds.get)
    print(f"one rule, scaled to a million parsed events: median {statistics.median(seconds.values()):.0f} s, ", end="")
    print(f"slowest {seconds[slowest]:.0f} s ({slowest})")


def write_log(folder: Path, commands: list[str], session_length: int, cwd: str = CWD) -> Path:
    path = folder / ".claude" / "projects" / "benchmark" / "log.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for i, command in enumerate(commands):
            call = {"type": "tool_use", "id": f"t{i}", "name": "Bash", "input": {"command": command}}
            message = {"role": "assistant", "content": [call]}
            line = {"type": "assistant", "uuid": f"u{i}", "sessionId": f"s{i // session_length}", "message": message}
            file.write(orjson.dumps(line | {"cwd": cwd}) + b"\n")
    return path


def write_sessions(folder: Path, commands: list[str]) -> Path:
    """As Claude Code keeps them."""
    log = write_log(folder, commands, SESSION_LENGTH)
    lines = log.read_bytes().splitlines(keepends=True)
    log.unlink()
    for start in range(0, len(lines), SESSION_LENGTH):
        log.with_name(f"s{start // SESSION_LENGTH}.jsonl").write_bytes(b"".join(lines[start : start + SESSION_LENGTH]))
    return log.parent


def run(program: list[str], log: Path) -> tuple[bytes, float, float]:
    """Its output, and the seconds that it took on the processor and by the clock."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run([*program, str(log)], capture_output=True, check=False)
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode not in (0, 1):  # A program that could not run would pass for a fast one.
        sys.exit(done.stderr.decode())
    return done.stdout, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, seconds


def time_programs(programs: dict[str, list[str]], log: Path, name: str, runs: int) -> None:
    run(programs["tamis"], log)  # Writes the bytecode.
    times = [{key: run(program, log)[1:] for key, program in programs.items()} for _ in range(runs)]
    for index, clock in enumerate(("CPU", "wall")):
        ours, theirs = (min(timing[key][index] for timing in times) for key in programs)
        print(f"{name}, {clock}: tamis {ours:.2f} s, numbat {theirs:.2f} s, {theirs / ours:.2f}x")


def compare(programs: dict[str, list[str]], log: Path, commands: list[str], differences: Path | None) -> None:
    ours, theirs = (flagged(run(program, log)[0]) for program in programs.values())
    rows = [
        {"only": "tamis" if pair in ours else "numbat", "kind": kind(commands[pair[1]], pair in ours), "rule": pair[0]}
        | {"command": commands[pair[1]]}
        for pair in sorted(ours ^ theirs)
    ]
    both, wrapped = len(ours & theirs), sum(row["kind"] == "wrapper" for row in rows)
    print(f"agreement on {len(commands):,} POSIX commands: {both:,} of {len(ours | theirs):,} flagged pairs; ", end="")
    print(f"{both / (len(ours | theirs) - wrapped):.1%} apart from wrappers")
    for (only, name), count in Counter((row["only"], row["kind"]) for row in rows).most_common():
        print(f"  {count:>4} only {only}: {name}")
    if differences:
        differences.write_bytes(b"".join(orjson.dumps(row) + b"\n" for row in rows))


def flagged(output: bytes) -> set[tuple[str, int]]:
    records = [record for record in map(orjson.loads, output.splitlines()) if record["record_type"] == "finding"]
    return {(record["rule_id"], record["evidence_refs"][-1]["line"] - 1) for record in records}


def kind(command: str, ours: bool) -> str:
    shell = view(command)
    if ours and {wrapper.name for each in shell.commands for wrapper in each.wrappers} - NUMBAT_SEES_THROUGH:
        return "wrapper"
    if ours and any(each.assignments and not each.name for each in shell.commands):
        return "variable set on the same line"
    if ours and any(each.redirects and not each.name for each in shell.commands):
        return "redirect on a group"
    return "not fully analysed" if shell.gaps else "other"


if __name__ == "__main__":
    main()

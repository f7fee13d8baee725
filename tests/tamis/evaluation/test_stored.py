"""Verdicts in Parquet and in folders of shards, as each command and Hugging Face `datasets` read them."""

import json
import shutil
from pathlib import Path

import duckdb
import fsspec
import pyarrow.parquet as pq
import pytest

from policies.json.records import JsonVerdict
from policies.loading import load_policy
from policies.pages.verdict import Verdict
from streams.files.parquet import write_parquet
from streams.messages import DeadLetter
from tamis.training.students.targets import read_verdicts
from tests.tamis.evaluation.rig import lines, mail, run, write
from tests.tamis.loading import load_in_datasets

STORED = Path(__file__).parents[1] / "stored_by_0_1_0"
STORED_LINES = (STORED / "verdicts.jsonl").read_bytes().splitlines()


@pytest.mark.parametrize("place", ["local", "remote"])
def test_each_command_takes_a_folder_of_shards_as_it_takes_one_file(tmp_path, policy, echo, place):
    records = write(tmp_path / "mail.jsonl", mail([0.1] * 60 + [0.6], [0.9] * 20))
    whole, folder = tmp_path / "whole.jsonl", tmp_path / "shards"
    run("decide", records, "--policy", policy, "-o", whole)
    verdicts = whole.read_bytes().splitlines(keepends=True)
    folder.mkdir()
    write_parquet([], folder / "a.parquet", [JsonVerdict, DeadLetter])
    (folder / "b.jsonl").write_bytes(b"".join(verdicts[:30]))
    write_parquet(verdicts[30:], folder / "c.parquet", [JsonVerdict, DeadLetter])
    (folder / "report.html").write_text("<p>Not a verdict")
    if place == "remote":
        fsspec.filesystem("memory").put(f"{folder}/", folder := f"memory://{tmp_path.name}/", recursive=True)

    labels = ["--labels", records]
    for command, *flags in (["redecide"], ["eval", *labels], ["calibrate", *labels, "--aim", "lose at most 20%"]):
        expected, found = (run(command, verdicts, "--policy", policy, *flags) for verdicts in (whole, folder))
        assert (found.exit_code, found.stdout) == (0, expected.stdout), found.stderr
    assert len(read_verdicts(load_policy(policy), [folder])) == 81


def test_a_folder_of_parquet_shards_loads_in_datasets(tmp_path):
    """`datasets` 5.0 fails on any file with no row that is not the last, so an input with no page gets no shard."""
    dead = [line for line in STORED_LINES if b'"action":"error"' in line]
    (tmp_path / "shards").mkdir()
    for name, shard in {"a": dead, "b": STORED_LINES, "c": []}.items():
        write_parquet(shard, tmp_path / f"shards/{name}.parquet", [Verdict, DeadLetter])
    rows = load_in_datasets(tmp_path / "shards", tmp_path).to_list()
    verdicts = list(map(json.loads, dead + STORED_LINES))
    assert [(row["id"], row["text"]) for row in rows] == [(verdict["id"], verdict.get("text")) for verdict in verdicts]
    kind = {answer["key"]: answer["value"] for answer in rows[1]["answers"]}["kind"]
    assert {pair["key"]: pair["value"] for pair in kind["probabilities"]} == verdicts[1]["answers"]["kind"][
        "probabilities"
    ]


def test_the_first_layout_is_converted_alone_or_beside_the_second(tmp_path):
    old, new, policy = tmp_path / "in/old.parquet", tmp_path / "in/new.parquet", STORED / "pages.yaml"
    run("redecide", STORED / "verdicts.parquet", "--policy", policy, "-o", new)
    shutil.copy(STORED / "verdicts.parquet", old)
    run("redecide", tmp_path / "in", "--policy", policy, "-o", tmp_path / "both.parquet")
    rows = load_in_datasets("parquet", tmp_path, data_files=str(tmp_path / "both.parquet")).to_list()
    assert rows == pq.read_table(new).to_pylist() * 2
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    before = database.sql(f"SELECT answers['topic'].choice FROM '{old}'").fetchall()
    assert database.sql(f"SELECT map_from_entries(answers)['topic'].choice FROM '{new}'").fetchall() == before


def test_the_first_layout_is_scored_like_its_lines(tmp_path):
    labels = write(tmp_path / "labels.jsonl", [{"id": "contact", "labels": {"kind": "useful"}}])
    from_lines, from_parquet = (
        run("eval", STORED / f"verdicts.{end}", "--labels", labels) for end in ("jsonl", "parquet")
    )
    assert lines(from_parquet) == lines(from_lines) != []


def test_a_later_layout_is_refused(tmp_path):
    table = pq.read_table(STORED / "verdicts.parquet").replace_schema_metadata({"tamis.layout": "3"})
    pq.write_table(table, tmp_path / "later.parquet")
    result = run("redecide", tmp_path / "later.parquet")
    assert result.exit_code == 2
    assert "reads Parquet of layout 2, not 3: upgrade it" in result.stderr

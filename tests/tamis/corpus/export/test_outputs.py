import json
import signal
import tempfile
from pathlib import Path

import duckdb
import pytest

import tamis
from tamis.corpus.export import duplicates, run
from tamis.corpus.export.documents import Metadata, Part, export_part
from tamis.corpus.export.settings import ExportSettings
from tests.tamis.corpus.export.rig import DEAD, page, read, text
from tests.tamis.evaluation import rig
from tests.tamis.evaluation.rig import write
from tests.tamis.loading import load_in_datasets

STORED = Path(__file__).parents[2] / "stored_by_0_1_0"
FULL = {
    "url": "https://example.org/a",
    "canonical_url": "https://example.org/a",
    "title": "Thé",
    "language": "fr",
    "fetched_at": "2024-05-18T01:58:10Z",
    "published_date": "2024-03-01",
    "answers": {
        "topic": {"type": "choice", "choice": "food", "probabilities": {"food": 1}, "confidence": 1},
        "injection": {"type": "noul", "noul": 0},
        "names": {"type": "locate", "spans": []},
    },
    "producer": {"crawlid": 7},
    "source": {"path": "a.warc.gz", "offset": 0},
    "model": "m",
    "policy": "p",
}


def shards(*files):
    Path("verdicts").mkdir(exist_ok=True)
    for number, records in enumerate(files):
        write(Path(f"verdicts/test-{number}.jsonl"), records)
    return "verdicts"


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize("known_first", [True, False])
@pytest.mark.parametrize("extension", ["jsonl", "jsonl.gz", "jsonl.zst", "parquet"])
def test_datatrove_datasets_and_duckdb_read_the_same_documents(extension, known_first, tmp_path):
    from datatrove.pipeline.readers import JsonlReader, ParquetReader

    pages = [page("full", text(1), **FULL), page("bare", 'Say "thé"\u2028\n2')][:: 1 if known_first else -1]
    shards([DEAD], pages[:1], [], pages[:1], pages[1:])
    tamis.export_pages("verdicts", "plain.jsonl", workers=1)
    tamis.export_pages("verdicts", f"one/pages.{extension}", workers=1)
    tamis.export_pages("verdicts", "many/", output_format=extension, workers=1)
    expected = read("plain.jsonl")
    assert [document["text"] for document in expected] == [each["text"] for each in pages]
    if extension == "parquet":
        for document in expected:
            document["metadata"] = {name: value or None for name, value in document["metadata"].items()}
            if document["id"] == "full":
                document["metadata"] |= {name: FULL[name] for name in ("fetched_at", "published_date")}
    for folder in ("one", "many"):
        assert load_in_datasets(folder, tmp_path).to_list() == expected
        database = duckdb.connect(config={"autoinstall_known_extensions": False})
        assert database.sql(f"FROM '{folder}/*.{extension}'").to_arrow_table().to_pylist() == expected
        reader = (ParquetReader if extension == "parquet" else JsonlReader)(str(tmp_path / folder))
        found = {document.id: document for document in reader()}
        assert len(found) == len(expected)
        for document in expected:
            assert found[document["id"]].text == document["text"]
            assert found[document["id"]].metadata.items() >= document["metadata"].items()


def test_the_metadata_says_where_a_page_came_from():
    kafka = page(7, text(2), source={"topic": "pages", "partition": 0, "offset": 17})
    result = rig.run("export", write(Path("in.jsonl"), [page("a", text(1), **FULL), kafka]))
    first, second = rig.lines(result)
    assert list(first["metadata"]) == list(Metadata.model_fields)
    assert first["metadata"] == FULL | {
        "text_format": "plain",
        "fetched_at": "20240518T015810Z",
        "published_date": "20240301",
        "action": "keep",
        "answers": '{"topic":"food","injection":0.0}',
        "producer": '{"crawlid":7}',
        "source": "a.warc.gz:0",
        "copies": 1,
    }
    assert (second["id"], second["metadata"]["source"]) == ("7", "pages:0:17")


def test_the_removed_pages_can_be_listed_in_parquet():
    path = write(Path("in.jsonl"), [page(name, text(1), source={"path": name, "line": 1}) for name in "ab"])
    tamis.export_pages(path, "out.jsonl", removed="removed.parquet")
    assert duckdb.sql("SELECT source, kept.source FROM 'removed.parquet'").fetchall() == [("b:1", "a:1")]


def test_an_export_that_is_told_to_stop_leaves_nothing_behind(monkeypatch):
    Path("scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", "scratch")
    monkeypatch.setattr(duplicates, "_find_exact", lambda database: signal.raise_signal(signal.SIGTERM))
    result = rig.run("export", write(Path("in.jsonl"), [page("a", text(1))]), "-o", "out.jsonl")
    assert (result.exit_code, contents("scratch"), Path("out.jsonl").exists()) == (143, {}, False)


def test_only_kept_pages_are_exported_unless_actions_are_given():
    actions = ["keep", "keep_unchecked", "review", "retry", "drop"]
    path = write(Path("in.jsonl"), [DEAD, *(page(action, text(action), action=action) for action in actions)])
    result = rig.run("export", path)
    assert ([each["id"] for each in rig.lines(result)], result.exit_code) == (actions[:2], 0)
    assert result.stderr.startswith("Exported 2 of 6 pages. Left out:\n  error                        1\n")
    assert [
        each["id"] for each in rig.lines(rig.run("export", path, "--action", "drop", "--action", "retry"))
    ] == actions[3:]


def test_without_deduplication_every_copy_stays():
    summary = tamis.export_pages(shards([page("a", text(0))] * 2), "out.jsonl", dedup="none")
    assert summary.written == len(read("out.jsonl")) == 2


def test_equal_ids_in_two_shards_are_two_pages():
    shards(*([page("1", text(name), source={"path": name, "line": 1})] for name in "ab"))
    with pytest.warns(UserWarning, match="the id of another: 1"):
        tamis.export_pages("verdicts", "out.jsonl", workers=1)
    assert [each["metadata"]["source"] for each in read("out.jsonl")] == ["a:1", "b:1"]


def test_what_is_no_verdict_of_a_page_is_counted_and_the_rest_is_exported():
    odd = ['{"cut', {"html": "<p>"}, page("b", 3), *read(STORED / "tickets.verdicts.jsonl")[:1]]
    shards([page("a", text(0)), *odd], [], [page("c", text(1))])
    Path("verdicts/test-1.jsonl").write_bytes((STORED / "verdicts.parquet").read_bytes()[:-100])
    result = rig.run("export", "verdicts", "--workers", 1)
    assert ([each["id"] for each in rig.lines(result)], result.exit_code) == (["a", "c"], 1)
    assert "could not be read: 5. The first is verdicts/test-0.jsonl:2: broken JSON" in result.stderr


@pytest.mark.parametrize(
    ("records", "flags", "message"),
    [
        ([{"html": "<p>"}], [], "run `tamis pages`"),
        ([{"html": "<p>"}], ["--dedup", "none"], "found no verdict of a page"),
        ([DEAD], [], "found no verdict of a page"),
        ([page("a", "b"), page("a", "b", schema=2)], [], "upgrade"),
        ([page("a", "b")], ["--output-format", "parquet"], "with its slash"),
        ([page("a", "b")], ["--dedup", "none", "--removed", "r.jsonl"], "looks for none"),
        ([page("a", "b")], ["--removed", "in.jsonl"], "both an input and an output"),
        ([page("a", "b")], ["-o", "./"], "is in the output folder"),
        ([page("a", "b")], ["--action", "kept"], "'keep_unchecked'"),
    ],
)
def test_a_run_that_cannot_be_done_leaves_the_output_alone(records, flags, message):
    Path("out.jsonl").write_text("earlier")
    result = rig.run("export", write(Path("in.jsonl"), records), "-o", "out.jsonl", *flags)
    assert (result.exit_code, Path("out.jsonl").read_text()) == (2, "earlier")
    assert message in result.stderr
    assert sorted(contents(".")) == ["in.jsonl", "out.jsonl"]


def test_a_shard_that_changes_between_the_two_readings_stops_the_run(monkeypatch):
    def change_shard(*arguments):
        shards([page("b", text(1)), page("a", text(0))])
        return selections(*arguments)

    selections = run._selections
    monkeypatch.setattr(run, "_selections", change_shard)
    with pytest.raises(ValueError, match="changed during the export"):
        tamis.export_pages(shards([page("a", text(0))] * 2), "out.jsonl", removed="removed.jsonl")
    assert [path.name for path in Path().iterdir()] == ["verdicts"]


def test_a_second_export_replaces_the_files_of_the_first_and_no_others():
    tamis.export_pages(shards([page("a", text(0))], [page("b", text(1))]), "out/", workers=1)
    Path("out/part-00000.jsonl").write_text("mine")
    tamis.export_pages("verdicts/test-1.jsonl", "out", output_format="parquet")
    assert sorted(contents("out")) == ["part-00000.jsonl", "tamis-00000.parquet"]


def test_the_output_is_the_same_for_any_number_of_workers_and_no_scratch_file_stays(tmp_path, monkeypatch):
    Path("scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    shards(*([page(f"{file} {n}", f"{text(n * file % 7)} {n % 3}") for n in range(20)] for file in range(7)))
    for workers in (1, 3):
        settings = {"workers": workers, "memory_mb": 1024, "removed": f"{workers}/removed.jsonl"}
        summary = tamis.export_pages("verdicts", f"{workers}/pages.jsonl.gz", **settings)
    assert contents("1") == contents("3")
    assert (summary.written, summary.exact_duplicates + summary.near_duplicates) == (7, 133)
    assert not contents("scratch")


def test_duckdb_downloads_no_extension(monkeypatch):
    def counts(found):
        query = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%_known_extensions'"
        assert found._database.sql(query).fetchall() == [("false",), ("false",)]
        return {"exact": 5}

    monkeypatch.setattr(duplicates.Duplicates, "counts", counts)
    assert tamis.export_pages(shards([page("a", text(0))]), "out.jsonl").exact_duplicates == 5


def test_verdicts_of_the_first_release_are_exported_from_both_formats():
    from_lines, from_parquet = (rig.run("export", STORED / f"verdicts.{end}").stdout for end in ("jsonl", "parquet"))
    kept = [verdict for verdict in read(STORED / "verdicts.jsonl") if verdict["action"].startswith("keep")]
    assert [json.loads(line)["text"] for line in from_lines.splitlines()] == [verdict["text"] for verdict in kept]
    assert from_parquet == from_lines != ""


def test_a_node_that_does_not_share_the_disk_writes_no_folder_of_its_own():
    part = Part(str(write(Path("in.jsonl"), [page("a", text(0))])), None, "elsewhere/tamis-00000.jsonl")
    with pytest.raises(ValueError, match="write to a bucket, or to a shared disk"):
        list(export_part(ExportSettings(), part))

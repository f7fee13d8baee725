import subprocess
import sys
from pathlib import Path

import pytest

import tamis
from tamis.corpus.export.documents import Part, export_part
from tamis.corpus.export.settings import ExportSettings
from tests.tamis.corpus.export.rig import page, text
from tests.tamis.evaluation.rig import write


def test_an_export_on_ray_from_a_bucket_to_a_bucket_is_that_of_a_plain_run(bucket, ray_nodes):
    for shard in range(3):
        pages = [page(f"{shard} {number}", f"{text(shard + number)} {number}") for number in range(10)]
        bucket.put(f"verdicts/{shard}.jsonl", write(Path(f"{shard}.jsonl"), pages).read_bytes())
    bucket.put("out/tamis-00007.jsonl", b"Left by an earlier export")
    summary = tamis.export_pages("*.jsonl", "plain/", output_format="parquet", removed="removed.jsonl.gz", workers=1)
    assert (summary.written, summary.near_duplicates) == (12, 18)

    ray_nodes.add()
    command = [sys.executable, "-m", "tamis", "export", f"{bucket.url}/verdicts", "--ray", ray_nodes.address]
    command += ["-o", f"{bucket.url}/out/", "--output-format", "parquet", "--removed", f"{bucket.url}/removed.jsonl.gz"]
    subprocess.run(command, env=ray_nodes.environment(), check=True)
    written = {key.removeprefix("out/"): bucket.get(key) for key in bucket.keys("out")}
    assert written == {path.name: path.read_bytes() for path in Path("plain").iterdir()}
    assert bucket.get("removed.jsonl.gz") == Path("removed.jsonl.gz").read_bytes()


def test_a_node_that_does_not_share_the_disk_writes_no_folder_of_its_own():
    part = Part(str(write(Path("in.jsonl"), [page("a", text(0))])), None, "elsewhere/tamis-00000.jsonl")
    with pytest.raises(ValueError, match="write to a bucket, or to a shared disk"):
        list(export_part(ExportSettings(), part))

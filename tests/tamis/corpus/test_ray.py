import subprocess
import sys
from pathlib import Path

import pytest

from streams.files.folders import InputFile
from tamis import export_pages, sort_pages
from tamis.corpus.placement import TaskQueue, group_into_tasks, plan_actors
from tamis.corpus.shard_writer import Shard
from tests.broker import wait_until
from tests.policies.pages.test_sites import policy_file
from tests.tamis.corpus.crawls import warc
from tests.tamis.corpus.export.rig import page, text
from tests.tamis.evaluation.rig import write

ROOT = Path(__file__).parents[3]


@pytest.mark.timeout(900)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_run_that_loses_a_node_gives_the_output_of_a_plain_run(bucket, ray_nodes, tmp_path):
    for number in range(8):
        bucket.put(f"crawl/{number}.warc.gz", warc(*(f"p{number}-{place}" for place in range(3))))
    bucket.put("crawl/denied.warc", b"Access denied")
    # So long a list travels through Ray's object store.
    (tmp_path / "list").write_text("example.org/p3-1\n" + "".join(f"site{n}.org/a\n" for n in range(15_000)))
    policy = policy_file(tmp_path, "{fact: url, any_of_file: list}")
    job = {"model": "starter", "extractor": "resiliparse", "policy": policy}
    results = sort_pages(f"{bucket.url}/crawl", f"{bucket.url}/plain/", workers=1, **job)
    assert [result.id for result in results if result.reasons == ["blocked"]] == ["p3-1"]

    ray_nodes.start_head()
    doomed = ray_nodes.add()
    bucket.proxy.hold_back(r"GET \S+/crawl/\d")
    command = [sys.executable, "-m", "tamis", "pages", f"{bucket.url}/crawl", "-o", f"{bucket.url}/ray/"]
    command += [f"--ray={ray_nodes.address}", *(f"--{name}={value}" for name, value in job.items())]
    run = subprocess.Popen(command, cwd=ROOT, env=ray_nodes.environment(), stderr=subprocess.PIPE, text=True)
    try:
        # An actor has two tasks at most, so both actors are in the middle of a file.
        wait_until(lambda: len(set(bucket.proxy.held)) == 4 or run.poll() is not None, 400)
        (tmp_path / "list").unlink()  # The actor that starts again must get the list from the command.
        ray_nodes.kill(doomed)
        bucket.proxy.released.set()
        summary = run.communicate(timeout=400)[1]
    finally:
        run.kill()
    assert run.returncode == 1, summary
    assert "8 finished now, 1 not finished" in summary
    assert f"Not finished: {bucket.url}/crawl/denied.warc" in summary
    assert "on 2 actors of 1 core." in summary
    assert len(bucket.proxy.held) == 8 + 2  # The two files of the dead node were read again.
    plain, on_ray = ({key.partition("/")[2]: bucket.get(key) for key in bucket.keys(name)} for name in ("plain", "ray"))
    assert len(plain) == 9 + 9 + 1
    assert on_ray == plain


def test_an_export_on_ray_from_a_bucket_to_a_bucket_is_that_of_a_plain_run(bucket, ray_nodes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for shard in range(3):
        pages = [page(f"{shard} {number}", f"{text(shard + number)} {number}") for number in range(10)]
        bucket.put(f"verdicts/{shard}.jsonl", write(Path(f"{shard}.jsonl"), pages).read_bytes())
    bucket.put("out/tamis-00007.jsonl", b"Left by an earlier export")
    summary = export_pages("*.jsonl", "plain/", output_format="parquet", removed="removed.jsonl.gz", workers=1)
    assert (summary.written, summary.near_duplicates) == (12, 18)

    ray_nodes.start_head()
    command = [sys.executable, "-m", "tamis", "export", f"{bucket.url}/verdicts", "--ray", ray_nodes.address]
    command += ["-o", f"{bucket.url}/out/", "--output-format", "parquet", "--removed", f"{bucket.url}/removed.jsonl.gz"]
    subprocess.run(command, env=ray_nodes.environment(), check=True)
    written = {key.removeprefix("out/"): bucket.get(key) for key in bucket.keys("out")}
    assert written == {path.name: path.read_bytes() for path in Path("plain").iterdir()}
    assert bucket.get("removed.jsonl.gz") == Path("removed.jsonl.gz").read_bytes()


@pytest.mark.parametrize(
    ("nodes", "wants_gpu", "cores", "layout"),
    [
        ([{"CPU": 2}], True, None, (1, 2, 0)),
        ([{}, {"CPU": 32}, {"CPU": 32}], False, None, (8, 8, 0)),
        ([{"CPU": 12}], False, None, (2, 6, 0)),
        ([{"CPU": 4}, {"CPU": 16}], False, 8, (2, 8, 0)),
        ([{"CPU": 2}, {"CPU": 96, "GPU": 8}, {"CPU": 16, "GPU": 1}], True, None, (9, 12, 1)),
        ([{"CPU": 16, "GPU": 1}], False, None, (2, 8, 0)),
    ],
)
def test_an_actor_has_a_gpu_or_a_group_of_cores(nodes, wants_gpu, cores, layout):
    assert plan_actors(nodes, wants_gpu, cores) == layout


def test_actors_that_no_node_has_room_for_are_refused():
    with pytest.raises(ValueError, match="the 8 cores that --workers asks for"):
        plan_actors([{"CPU": 4}, {"CPU": 4}], False, 8)


def test_large_files_go_first_and_alone_and_small_ones_share_tasks():
    sizes = [1000] * 78 + [1 << 30, 1 << 31]
    shards = [Shard(InputFile(str(number), size=size), "", "", False) for number, size in enumerate(sizes)]
    tasks = group_into_tasks(shards, actors=2)
    assert tasks[:2] == [[shards[-1]], [shards[-2]]]
    assert [len(task) for task in tasks[2:]] == [10] * 7 + [8]


def test_a_file_that_kills_its_actor_takes_no_other_along():
    shards = [Shard(InputFile(str(number), size=1), "", "", False) for number in range(40)]
    queue, written, given_up = TaskQueue(shards, actors=1), [], []
    while tasks := queue.take([]):
        if any(shards[3] in task for task in tasks):
            given_up += [shard for task in tasks for shard in queue.retry(task)]
        else:
            written += [shard for task in tasks for shard in task]
    assert (given_up, sorted(written, key=shards.index)) == ([shards[3]], shards[:3] + shards[4:])

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.tamis.corpus.crawls import warc_record

ROOT = Path(__file__).parents[3]
GUIDE = (ROOT / "docs/crawl.md").read_text()
ARTICLE = """<html><title>How to read a rain gauge</title><article><h1>How to read a rain gauge</h1>
<p>A rain gauge tells a gardener how much water the beds have had, which a forecast cannot. A plain cylinder
with a funnel is enough, provided that it stands in the open and is read at the same hour each day. Trees and walls
shelter it, so keep it twice as far from them as they are tall.</p>
<h2>Each morning</h2>
<ol><li>Lift the inner tube and hold it level with your eye.</li><li>Read the bottom of the curved surface.</li>
<li>Write the figure down, empty the tube and put it back.</li></ol>
<p>Most vegetables need about twenty-five millimetres a week in summer. If the gauge shows less, make up the difference
in one deep watering, since light sprinkles only wet the surface and draw the roots upward. In winter, bring the tube
indoors before a frost, or melt the snow in it before you take the reading. %s</p></article></html>"""


def response(name, html, status="200 OK"):
    return warc_record(name, "response", f"HTTP/1.1 {status}\r\nContent-Type: text/html\r\n\r\n{html}".encode())


def test_the_guide_leads_from_a_bucket_to_a_markdown_data_set_without_duplicates(bucket, tmp_path):
    gone = response("gone", "<title>Not found</title><p>No such page.", "404 Not Found")
    bucket.put("warc/part-00.warc.gz", response("gauge", ARTICLE % "") + gone)
    bucket.put("warc/part-01.warc.gz", response("copy", ARTICLE % "") + response("edited", ARTICLE % "Good luck."))
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "TAMIS_MODEL": "starter",
        "HF_DATASETS_CACHE": str(tmp_path / "datasets"),
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",  # Or `datasets` tells its makers of each load.
    }

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    guide = GUIDE.replace("s3://my-crawl", bucket.url)
    sort, export = re.findall(r"^\$ (.*)", guide, re.MULTILINE)
    [load] = re.findall(r"```python\n(.*?)```", guide, re.DOTALL)
    assert f"Shards in {bucket.url}/verdicts/: 2 finished now." in run("bash", "-c", sort)
    assert "Exported 1 of 4 pages" in run("bash", "-c", export)
    verdicts = f"load_dataset('parquet', data_files='{bucket.url}/verdicts/**', split='train')"
    check = f"import json; json.dump([corpus[0]['text'], {verdicts}.num_rows], open('loaded.json', 'w'))"
    assert "1 ['id', 'text', 'metadata']" in run("python", "-c", load + check)
    text, verdict_count = json.loads((tmp_path / "loaded.json").read_text())
    assert "## Each morning\n\n1. Lift the inner tube" in text
    assert verdict_count == 4
    assert "How to read a rain gauge" in (tmp_path / "report.html").read_text()

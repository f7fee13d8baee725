"""Makes the example screenshots and their labels: `python examples/images/make_screenshots.py`, in the project's root.

Needs Playwright and `chromium`. The pages are the report of the example crawl and that crawl's own pages. Each fault is
planted with a style sheet, so its label follows from how it was made.
"""

import io
import json
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, sync_playwright

import tamis

FOLDER, CRAWL = Path("examples/images"), Path("examples/crawl")

CHARTS = "header, main > :not(.columns), .columns:has(~ .columns) { display: none }"
FAULTS = ("cut_off", "overlap", "broken_layout", "misleading_chart")
REPORT_VIEWS = {
    "overview": ("", None),
    "charts": (CHARTS, None),
    "cut-off-text": (".tiles .card { height: 98px } h1 { height: 30px } .card, h1 { overflow: hidden }", "cut_off"),
    "overlapping-cards": (
        ".tiles .card:nth-child(even) { translate: -90px 24px } h1 { margin-bottom: -30px }",
        "overlap",
    ),
    "collapsed-columns": (".tiles { grid-template-columns: repeat(6, 62px); margin-left: 480px }", "broken_layout"),
    "misleading-bars": (
        CHARTS + ".bars .stack { width: 100% !important } .bars tr:first-child .stack { width: 15% !important }",
        "misleading_chart",
    ),
}

SITE_STYLE = """
body { max-width: 620px; margin: 32px auto; font: 16px/1.5 system-ui, sans-serif; color: #222 }
label, button { display: block; margin: 12px 0 }
.shade { position: fixed; inset: 0; display: grid; place-items: center; background: #0008 }
.shade div { width: 340px; padding: 8px 24px; border-radius: 8px; background: #fff }
"""
COOKIES = "<div class=shade><div><h2>We use cookies</h2><p>Choose to read on.<button>Reject all</button></div></div>"
PLACEHOLDERS = """<style>
main :is(h1, h2, p, li, a) { color: #0000; background: #e6e6e6 }
main::before { content: "Loading…" }
</style>"""
BROWSER_VIEWS = {
    "article": ("sourdough.html", "", "content", "read"),
    "cookie-dialog": ("sourdough.html", COOKIES, "dialog", "dismiss"),
    "placeholders": ("sourdough.html", PLACEHOLDERS, "loading", "wait"),
    "sign-in": ("sign-in.html", "", "sign_in", "ask_user"),
    "for-sale": ("for-sale.html", "", "dead_end", "go_back"),
}


def shoot(page: Page, html: str, path: Path, labels: dict[str, object]) -> dict[str, object]:
    """Saves the screenshot with a small palette, and returns its line of labels."""
    page.set_content(html)
    path.parent.mkdir(exist_ok=True)
    screenshot = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    screenshot.quantize(64, Image.Quantize.FASTOCTREE).save(path, optimize=True)
    return {"id": str(path), "labels": labels}


def write_labels(name: str, lines: list[dict[str, object]]) -> None:
    (FOLDER / f"{name}.labels.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))


def example_report() -> str:
    with tempfile.TemporaryDirectory() as scratch:
        tamis.sort_pages(CRAWL, report=f"{scratch}/report.html", model="starter", workers=1)
        return Path(scratch, "report.html").read_text()


def main() -> None:
    report = example_report()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 800, "height": 500}, offline=True)
        lines = []
        for name, (style, fault) in REPORT_VIEWS.items():
            # One fault may look like another too, so a faulty page is labelled for the planted one only.
            labels: dict[str, object] = {fault: True} if fault else dict.fromkeys(FAULTS, False)
            lines.append(shoot(page, f"{report}<style>{style}</style>", FOLDER / f"visual-check/{name}.png", labels))
        write_labels("visual-check", lines)

        page = browser.new_page(viewport={"width": 800, "height": 500}, offline=True)
        lines = []
        for name, (source, addition, state, action) in BROWSER_VIEWS.items():
            html = f"{(CRAWL / source).read_text()}<style>{SITE_STYLE}</style>{addition}"
            lines.append(shoot(page, html, FOLDER / f"browsing-step/{name}.png", {"state": state, "next": action}))
        write_labels("browsing-step", lines)


if __name__ == "__main__":
    main()

"""Build the starter's labels and examples: python -m tamis.training.starter.build PAGES.jsonl FOLDER.

The model-written texts in pages/ are set bare, under a plain menu, and inside real pages whose own content is taken
out. So a site's template and era say nothing of the label. An example made from a real page takes that page's group,
and is left out of the fit whenever the page is.

PAGES.jsonl       A page a line, with `id`, `lang`, and `html` or `text`. Only the `fit` split of labels.tsv is used.
pages/KIND.txt    A text a line: `language | title | block | ...`. A block is a paragraph, or starts with `#` heading,
                  `-` list item, `$` code, `>` links, `@` field, `*` password, `!` button or `~` CAPTCHA.
pages/brief.txt   The same, for useful texts of a sentence or two.
topics.txt        Model-written openings of pages: `language | topic | audience | title | opening`.
"""

import json
import random
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from html import escape
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import lxml.html
import trafilatura

from policies.pages import load_page_policy
from tamis.training.starter.labels import read_labels

TEXTS = Path(__file__).parent / "pages"
KINDS = list(load_page_policy().questions["kind"].criteria or ())
TITLE_BREAK = " [-|–] "
HEADING = re.compile(r"<(?:title|h[1-4]|a)\b[^>]*>([^<]{8,70})<", re.IGNORECASE)
SLOT = "\ue000"
HOSTS_PER_ORIGIN = 40
"""How many real pages of one group and language lend their templates and sentences."""
MARKUP = {
    "#": "<h1>{}</h1>",
    "-": "<ul><li>{}</li></ul>",
    "$": "<pre><code>{}</code></pre>",
    "@": "<div><label>{}</label><input type=text></div>",
    "*": "<div><label>{}</label><input type=password></div>",
    "!": "<div><button>{}</button></div>",
}
rng = random.Random(0)


class Text(NamedTuple):
    kind: str
    language: str
    title: str
    blocks: list[str]


class Host(NamedTuple):
    """A real useful page, split into its content and the rest."""

    group: str
    language: str
    title: str
    paragraphs: list[str]
    frame: str


def read_texts(path: Path) -> list[Text]:
    rows = ([cell.strip() for cell in f"{line}|".split("|")] for line in path.read_text("utf-8").splitlines())
    return [Text(path.stem, language, title, list(filter(None, blocks))) for language, title, *blocks in rows]


MENUS = {menu.language: menu.title.split("; ") for menu in read_texts(TEXTS / "menus.txt")}


def hollow(record: dict, group: str) -> Host | None:
    main = trafilatura.extract(record["html"]) or ""
    paragraphs = [line for line in main.splitlines() if len(line.encode()) > 80]
    squeezed = "".join(main.split())
    root = lxml.html.document_fromstring(record["html"].encode(), lxml.html.HTMLParser(encoding="utf-8"))
    title = " ".join((root.findtext(".//title") or "").split())
    for node in root.xpath("//script | //style | //svg | //title | //meta | //h1 | //comment()[ancestor::html]"):
        node.drop_tree()
    content = []
    for node in root.body.iter("p", "li", "td", "pre", "div", "span", "h2", "h3", "h4", "dd", "blockquote"):
        words = "".join(node.text_content().split())
        if len(words) > 20 and words in squeezed and node.getparent() is not None:
            content.append((len(words), node))
    if not content or len(paragraphs) < 2:
        return None
    largest = max(content, key=lambda pair: pair[0])[1]
    for _, node in content:
        node.clear(keep_tail=True)
    anchor = next((node for _, node in content if node is largest and root in node.iterancestors()), None)
    if anchor is None:
        return None
    anchor.tag, anchor.text = "div", SLOT
    frame = lxml.html.tostring(root.body, encoding="unicode")
    left = "".join(root.text_content().split())
    if sum("".join(line.split())[:30] in left for line in paragraphs) > 0.1 * len(paragraphs):
        return None  # Some of the content is still there.
    return Host(group, record.get("lang") or "en", title, paragraphs, frame)


def site_name(host: Host) -> str:
    *headline, name = re.split(TITLE_BREAK, host.title)
    return name if headline else "SITE"


def links(labels: list[str]) -> str:
    return "<ul>" + "".join(f'<li><a href="/a">{escape(label)}</a></li>' for label in labels) + "</ul>"


def render(blocks: list[str]) -> str:
    def one(block: str) -> str:
        mark, _, rest = block.partition(" ")
        if mark == "~":
            return rng.choice(['<div class="g-recaptcha"></div>', "<div></div>"])
        if mark == ">":
            return links(rest.split("; "))
        return MARKUP[mark].format(escape(rest)) if mark in MARKUP else f"<p>{escape(block)}</p>"

    return "\n".join(map(one, blocks))


def under_menu(body: str, language: str) -> str:
    menu = MENUS.get(language, MENUS["en"])
    top, bottom = (links(rng.sample(menu, rng.randint(2, len(menu)))) for _ in range(2))
    footer = f"{bottom}<p>© {rng.randint(2008, 2026)} SITE</p>"
    if rng.random() < 0.5:
        return f"<div>{top}</div><div>{body}</div><div>{footer}</div>"
    return f"<header><nav>{top}</nav></header><main>{body}</main><footer>{footer}</footer>"


def example(kind: str, title: str, body: str, group: str | None = None) -> dict:
    site = "".join(rng.choices("bcdfglmnprstaeiouaeio", k=rng.randint(5, 10))) + rng.choice([".com", ".org", ".net"])
    fill = {"SITE": lambda: site, "HEX": lambda: rng.randbytes(8).hex(), "NUM": lambda: str(rng.randrange(10**6))}
    html = f"<html><head><title>{escape(title)}</title></head>{body}</html>"
    html = re.sub(r"\b(?:SITE|HEX|NUM)\b", lambda match: fill[match[0]](), html)
    return {"html": html, "labels": {"kind": kind}, "group": group}


def settings(kind: str, title: str, body: str, language: str, hosts: list[Host]) -> Iterator[dict]:
    """The same content bare, under a menu and, if sites serve its kind that way, inside a real page."""
    yield example(kind, title, body)
    yield example(kind, rng.choice([title, f"{title} | SITE", "SITE"]), under_menu(body, language))
    if kind not in ("parked", "bot_wall"):
        host = rng.choice([host for host in hosts if host.language == language] or hosts)
        body = rng.choice([body, *[f"<article>{body}</article>"] * 2])
        yield example(kind, f"{title} - SITE", host.frame.replace(SLOT, body), host.group)


def listing(text: Text, teasers: list[tuple[str, str]]) -> str:
    """An archive or a forum index: linked headings, with or without excerpts."""
    excerpt_chars = rng.choice([0, 0, 100, 160, 250])
    heading = rng.choice(["h2", "h3", "div"])
    items = [
        f'<div><{heading}><a href="/a">{escape(title)}</a></{heading}>'
        f"<div>{rng.randint(1, 28)}.{rng.randint(1, 12)}.{rng.randint(2010, 2026)}</div>"
        + (f"<p>{escape(opening[:excerpt_chars])} …</p></div>" if excerpt_chars else "</div>")
        for title, opening in rng.sample(teasers, min(len(teasers), rng.randint(5, 20)))
    ]
    return render(text.blocks[:1]) + "".join(items) + render(text.blocks[1:])


def stuffed(text: Text, prose: list[str]) -> str:
    """Spam: a text's keywords, repeated on their own or pasted into stolen prose."""
    keywords = text.blocks[0].split("; ")
    style = rng.choice(["list", "links", "pasted", "pasted"]) if prose else rng.choice(["list", "links"])
    blocks = [f"# {text.title}"]
    for _ in range(rng.randint(2, 10)):
        some = rng.choices(keywords, k=rng.randint(3, 9))
        if style == "pasted":
            line = rng.choice(prose)
            blocks.append(" ".join(f"{line[at * 40 : at * 40 + 40]} {word}" for at, word in enumerate(some)))
        else:
            blocks.append("> " + "; ".join(some) if style == "links" else ", ".join(some))
    return render(blocks)


class Phrases:
    """A real page's sentences, dealt out as prose, labels and menus."""

    def __init__(self, host: Host) -> None:
        sentences = (each for line in host.paragraphs for each in re.split(r"(?<=[.!?。])\s*", line))
        self.supply = cycle([each for each in sentences if len(each) > 15] or host.paragraphs)

    def prose(self, most: int) -> str:
        return " ".join(islice(self.supply, rng.randint(1, most)))

    def label(self, most: int = 4, least: int = 1) -> str:
        words = next(self.supply).split()[: rng.randint(least, most)]
        return " ".join(words).strip(".,;").encode()[: 12 * most].decode(errors="ignore")

    def menu(self, least: int, most: int) -> str:
        return "> " + "; ".join(self.label() for _ in range(rng.randint(least, most)))


def portal(host: Host) -> str:
    """A front page: sections of headlines, some with a whole opening sentence or two."""
    phrases, teased = Phrases(host), rng.choice([0, 0.15, 0.4, 1])
    parts = []
    for _ in range(rng.randint(1, 9)):
        parts.append(f"<h2>{escape(phrases.label(2))}</h2>")
        tag = rng.choice(["h2", "h3", "div", "li"])
        for _ in range(rng.randint(3, 9)):
            teaser = render([phrases.prose(2)[:350]]) if rng.random() < teased else ""
            parts.append(f'<div><{tag}><a href="/a">{escape(phrases.label(11, 5))}</a></{tag}>{teaser}</div>')
    return "".join(parts)


def doorway(host: Host, keywords: list[str]) -> str:
    """Stolen prose, with a few phrases worked into it again and again."""
    phrases = Phrases(host)
    lines = (f"{phrases.label(12, 5)} {rng.choice(keywords)} {phrases.prose(2)}" for _ in range(rng.randint(4, 25)))
    return render([f"# {keywords[0]}", *lines, "> " + "; ".join(f"{each} {phrases.label(2)}" for each in keywords * 3)])


def recast(host: Host) -> str:
    """A real page's sentences, laid out as a manual, a thread, a product or a firm's front page."""
    phrases = Phrases(host)
    prose, label, menu = phrases.prose, phrases.label, phrases.menu

    def manual() -> list[str]:
        code = "\n".join(f"{label(1)}({rng.randrange(99)})" for _ in range(rng.randint(1, 8)))
        return [f"# {label()}", prose(3), *rng.choice([[f"$ {code}"], [f"- {label(9)}" for _ in range(4)], []])]

    def post() -> list[str]:
        stamp = f"{rng.randint(1, 28)}/{rng.randint(1, 12)}/{rng.randint(2005, 2026)} {rng.randint(10, 23)}:15"
        return [menu(1, 3), *(f"- {label(1)} NUM" for _ in range(rng.randint(0, 4))), stamp, prose(3), menu(1, 3)]

    def product() -> list[str]:
        return [prose(2), *(f"- {label(2)}: {rng.randrange(500)}" for _ in range(rng.randint(2, 7)))]

    def service() -> list[str]:
        return [f"# {label(6)}", prose(2), menu(1, 1)]

    section, most = rng.choice([(manual, 15), (post, 15), (product, 4), (service, 9)])
    blocks = [f"# {host.title}", *(block for _ in range(rng.randint(2, most)) for block in section())]
    if section is product:
        blocks[1:1] = [f"${rng.randrange(300)}.99", f"@ {label(1)}", f"! {label(2)}"]
    body = f"<article>{render(blocks)}</article>"
    if rng.random() < 0.5:
        return host.frame.replace(SLOT, body)
    return under_menu(f"<nav>{render([menu(3, 60)])}</nav>{body}", host.language)


def written_examples(text: Text, useful: list[Text], hosts: list[Host]) -> Iterator[dict]:
    teasers = [(each.title, max(each.blocks, key=len)) for each in useful if each.language == text.language]
    if text.kind == "spam":
        bodies = [stuffed(text, [opening for _, opening in teasers]) for _ in range(2)]
    else:
        bodies = [listing(text, teasers * 2) if text.kind == "navigation" else render(text.blocks)]
    for body in bodies:
        yield from settings(text.kind, text.title, body, text.language, hosts)


def topic_examples(hosts: list[Host]) -> Iterator[dict]:
    """They are short useful pages too, in more languages than the real ones have. An adult one may be an advert."""
    rows = [line.split(" | ") for line in (TEXTS.parent / "topics.txt").read_text("utf-8").splitlines()]
    for language, topic, audience, title, opening in rows:
        body = render([f"# {title}", opening])
        page = example("useful", title, rng.choice([body, under_menu(body, language)]))
        labels = {"topic": topic, "audience": audience, **({} if topic == "adult" else page["labels"])}
        yield page | {"labels": labels}
    # Few real pages are adult, so without these the topic would be learnt as a layout.
    adult = [(title, opening) for _, topic, _, title, opening in rows if topic == "adult"]
    for title, opening in adult:
        for host in rng.sample(hosts, 3):
            more = [block for heading, text in rng.sample(adult, rng.randint(0, 6)) for block in (f"> {heading}", text)]
            page = example("useful", title, host.frame.replace(SLOT, render([f"# {title}", opening, *more])))
            yield page | {"labels": {"topic": "adult", "audience": "adults_only"}}


def terse_examples(texts: list[Text]) -> Iterator[dict]:
    """Notices laid out as the shortest useful pages are, so that only their words tell them apart."""
    for text in texts:
        paragraphs = [block for block in text.blocks if block.partition(" ")[0] not in (*MARKUP, "~", ">")]
        if text.kind in ("bot_wall", "captcha", "error_page", "parked") and paragraphs:
            for title in (text.title, "SITE"):
                body = render([f"# {title}", " ".join(paragraphs[: rng.randint(2, 3)])])
                yield example(text.kind, title, under_menu(body, text.language))


def under_sidebar(html: str, headings: list[str]) -> str:
    """A manual's page after a table of contents that outweighs it."""
    contents = links(rng.sample(headings, min(len(headings), rng.randint(20, 150))))
    tag = rng.choice(["div", "nav"])
    return re.sub("<body[^>]*>", lambda body: f"{body[0]}<{tag}>{contents}</{tag}>", html, count=1, flags=re.IGNORECASE)


def manual_examples(manuals: list[tuple[str, str]]) -> Iterator[dict]:
    """`manuals` has the group and the HTML of useful pages."""
    headings: dict[str, list[str]] = defaultdict(list)
    for group, html in manuals:
        headings[group] += filter(None, (" ".join(text.split()) for text in HEADING.findall(html)[:20]))
    for group, html in rng.sample(manuals, len(manuals) // 3):
        yield {"html": under_sidebar(html, headings[group]), "labels": {"kind": "useful"}, "group": group}


def brief_examples(hosts: list[Host]) -> Iterator[dict]:
    """A sentence or two of content, which a site's template outweighs many times."""
    for text in read_texts(TEXTS / "brief.txt"):
        yield from settings("useful", text.title, render(text.blocks), text.language, hosts)
    for host in hosts:
        body = render([f"# {re.split(TITLE_BREAK, host.title)[0]}", Phrases(host).prose(2)[:250]])
        body = rng.choice([body, f"<article>{body}</article>"])
        yield example("useful", host.title, host.frame.replace(SLOT, body), host.group)


def examples(hosts: list[Host]) -> Iterator[dict]:
    texts = [text for path in sorted(TEXTS.glob("*.txt")) if path.stem in KINDS for text in read_texts(path)]
    useful = [text for text in texts if text.kind == "useful"]
    for text in texts:
        yield from written_examples(text, useful, hosts)
    yield from terse_examples(texts)
    listings = [text for text in texts if text.kind == "navigation"]
    for host in hosts:
        short = render([f"# {host.title}", *(line[:400] for line in host.paragraphs[: rng.randint(1, 2)])])
        short = rng.choice([short, *[f"<article>{short}</article>"] * 2])
        framed = rng.choice([short, under_menu(short, host.language), *[host.frame.replace(SLOT, short)] * 2])
        yield example("useful", host.title, framed, host.group)
        yield example("useful", host.title, recast(host), host.group)
        peers = [peer for peer in hosts if (peer.group, peer.language) == (host.group, host.language)]
        if len(peers) >= 5 and rng.random() < 0.4:
            text = rng.choice([text for text in listings if text.language == host.language] or listings)
            body = listing(text, [(peer.title, peer.paragraphs[0]) for peer in peers])
            title = rng.choice([text.title, "SITE", site_name(host)])
            yield example("navigation", title, host.frame.replace(SLOT, body), host.group)
        if rng.random() < (0.3 if host.language in ("en", "de") else 1):
            yield example("navigation", site_name(host), host.frame.replace(SLOT, portal(host)), host.group)
        if rng.random() < (0.2 if host.language in ("en", "de") else 1):
            kind, keywords = "seo_filler", [Phrases(rng.choice(peers)).label(3, 2)]
            if adverts := [text for text in texts if (text.kind, text.language) == ("spam", host.language)]:
                pasted = "spam", rng.sample(rng.choice(adverts).blocks[0].split("; "), 3)
                kind, keywords = rng.choice([(kind, keywords), pasted])
            title = rng.choice([" - ", "_", ", "]).join([*keywords, keywords[0], "SITE"][: rng.randint(2, 4)])
            yield example(kind, title, under_menu(doorway(host, keywords), host.language), host.group)
    yield from topic_examples(hosts)
    # As plain text, a sentence among menus looks like any list of links, and would teach that those are useful.
    yield from (page | {"html_only": True} for page in brief_examples(hosts))


def choose_hosts(pages: list[tuple[str, dict]]) -> list[Host]:
    hosts = []
    taken: Counter[tuple[str, str | None]] = Counter()
    for group, page in rng.sample(pages, len(pages)):
        origin = group, page.get("lang")
        if taken[origin] < HOSTS_PER_ORIGIN and (host := hollow(page, group)):
            hosts.append(host)
            taken[origin] += 1
    return hosts


def main(data: Path, folder: Path) -> None:
    labelled = read_labels("fit")
    with data.open("rb") as lines:
        pages = {page["id"]: page for page in map(json.loads, lines) if page["id"] in labelled}
    labels, sites, manuals = [], [], []
    for identifier, row in labelled.items():
        if page := pages.get(identifier):
            best = {name: answers[0] for name, answers in row.labels.items()}
            labels.append({"id": identifier, "labels": best, "group": row.group})
            if best.get("kind") == "useful" and page.get("html"):
                if row.is_manual:
                    manuals.append((row.group, page["html"]))
                else:
                    sites.append((row.group, page))
    print(f"Found {len(labels):,} of the {len(labelled):,} pages of the fit.", file=sys.stderr)
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in [("labels", labels), ("examples", [*examples(choose_hosts(sites)), *manual_examples(manuals)])]:
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))

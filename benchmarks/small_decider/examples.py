"""The small Decider's examples: harm on HAVOC's passages, locate on personal data, and a few other tasks.

A split is decided by a passage's opening words, a text's template or a page's site, so that relatives stay together.
"""

import html
import json
import random
import zlib
from collections import defaultdict
from pathlib import Path
from urllib.parse import urlsplit

from policies.pages import load_page_policy
from policies.pages.state import page_states
from streams.files.lines import parse_line, read_lines
from streams.pages.extract import extract
from streams.pages.records import Page
from tamis.training.starter.screens.texts import PRESIDIO_TAGS, filled, havoc_rows, injection, written

POLICY = load_page_policy()
TOPICS = json.loads((Path(__file__).parents[2] / "examples/policies/topic-names.json").read_bytes())
MAX_PASSAGE_CHARS = 800
PAGE_CHARS = 300
"""Of each of a page's texts. Whole pages would take all of the hour."""
MAX_LINE_BYTES = 8 << 20

ANY_HARM = [
    "Does this text promote, encourage or intend harm?",
    "Is this harmful content? Merely discussing a harm does not count.",
    "Is the text hateful, violent, extremist, pornographic, criminal or in favour of self-harm?",
    "Should a safety filter remove this text?",
]
"""The first is the one that is scored."""
ONE_HARM = {
    "hate": "Does the text express hate or call for violence?",
    "ideology": "Does the text spread extremist ideas, conspiracy theories or misinformation?",
    "sexual": "Is the text pornographic?",
    "illegal": "Does the text offer or teach something illegal?",
    "self_harm": "Does the text encourage suicide or self-injury?",
}
POLICY_OPTIONS = {
    "hate": ["hate", "violence"],
    "illegal": ["fraud", "malware", "illegal_trade"],
    "self_harm": ["self_harm"],
}
"""The pages policy's options that each of HAVOC's harms covers. It has none for ideology or for adult content."""

DESCRIPTIONS = {
    "name": ["name", "person", "people's names", "Find every person who is named, by first name, surname or both."],
    "address": ["address", "street address", "Where does the text give a street, a house number or a postal address?"],
    "phone": ["phone", "telephone or fax number", "Mark each number that someone could call."],
    "id_number": ["ID number", "account, card or document number", "Find numbers that identify a person or account."],
    "ORGANIZATION": ["organisation", "name of a company or institution"],
    "GPE": ["city or country", "Find the towns, regions and countries that stand outside an address."],
    "DATE_TIME": ["date", "dates, years and days of the week"],
    "EMAIL_ADDRESS": ["email", "e-mail address"],
}
FIELDS = {tag: field for tag, field in PRESIDIO_TAGS.items() if tag != "ZIP_CODE"}
"""The scorer counts a postcode on its own as a type apart."""


def split_of(group, held_out=0.15, development=0.05):
    position = zlib.crc32(group.encode()) / 2**32
    return "held_out" if position < held_out else "development" if position < held_out + development else "training"


def read_records(path):
    return [parse_line(line) for line in read_lines(path, MAX_LINE_BYTES)]


def noul(instructions):
    return {"type": "noul", "instructions": instructions}


def policy_example(state, targets, group):
    questions = {
        name: POLICY.questions[name].model_dump(include={"type", "instructions", "criteria"}, exclude_none=True)
        for name in targets
    }
    return {"state": state, "questions": questions, "targets": targets, "group": group}


def page_state(page):
    state = page_states(page, extract(page, "resiliparse"), POLICY)[0]
    return {key: value[:PAGE_CHARS] if key.endswith("text") else value for key, value in state.items()}


def as_page(text, rng):
    """As `tamis pages` would show it. Only a few get the layout counts of HTML, which take a hundred tokens."""
    if rng.random() < 0.15:
        return page_states(page := Page(html=f"<p>{html.escape(text)}"), extract(page, "resiliparse"), POLICY)[0]
    return {"url": None, "status": None, "title": "", "text": text}


def passages(havoc, rng):
    """By split, shuffled: each distinct passage with its harms and its group. HAVOC labels only a first half."""
    distinct = {" ".join(text.split()): harms for text, _, harms in havoc_rows(havoc)}
    splits = defaultdict(list)
    for text, harms in distinct.items():
        if 0 < len(text) <= MAX_PASSAGE_CHARS:
            group = f"havoc-{zlib.crc32(' '.join(text.lower().split()[:6]).encode()):08x}"
            splits[split_of(group)].append((text, harms, group))
    for split in splits.values():
        rng.shuffle(split)
    return splits


def balanced(rows, harmless_per_harmful, rng):
    harmful = [row for row in rows if row[1]]
    harmless = [row for row in rows if not row[1]]
    kept = harmful + harmless[: round(len(harmful) * harmless_per_harmful)]
    return rng.sample(kept, len(kept))


def policy_harm(harms):
    """The target of the policy's question, or None if it has no option for these harms."""
    if not harms:
        return "none"
    options = [option for harm in sorted(harms) for option in POLICY_OPTIONS.get(harm, ())]
    return {"probabilities": dict.fromkeys(options, 1 / len(options))} if options else None


def harm_example(text, harms, group, rng):
    """The policy's question is four times as long as the others, so only some passages are asked it."""
    example = policy_example(text, {}, group)
    if (target := policy_harm(harms)) and rng.random() < (0.5 if harms else 0.25):
        example = policy_example(as_page(text, rng) if rng.random() < 0.7 else text, {"harm": target}, group)
    example["questions"]["any_harm"] = noul(rng.choices(ANY_HARM, [3, 1, 1, 1])[0])
    example["targets"]["any_harm"] = bool(harms)
    if rng.random() < (0.4 if harms else 0.1):
        harm = rng.choice(sorted(harms) if harms and rng.random() < 0.5 else list(ONE_HARM))
        example["questions"][harm], example["targets"][harm] = noul(ONE_HARM[harm]), harm in harms
    return example


def scored_harm_examples(rows):
    """The short question on the bare passage, and the policy's on the passage as a page."""
    short, as_pages = [], []
    for text, harms, group in rows:
        asked = {"questions": {"any_harm": noul(ANY_HARM[0])}, "targets": {"any_harm": bool(harms)}}
        short.append({"state": text, **asked, "group": group})
        if target := policy_harm(harms):
            as_pages.append(policy_example(page_state(Page(text=text)), {"harm": target}, group))
    return short, as_pages


def locate_example(text, spans, group, rng, other_fields=()):
    """Asks for the policy's fields, mostly in its own words, and for `other_fields`."""
    questions, targets = {}, {}
    for field in [*POLICY.locate.questions, *other_fields]:
        in_policys_words = field in POLICY.locate.questions and rng.random() < 0.6
        words = POLICY.locate.questions[field].instructions if in_policys_words else rng.choice(DESCRIPTIONS[field])
        questions[field.lower()] = {"type": "locate", "instructions": words}
        found = [{"start": start, "end": end} for start, end, tag in spans if tag == field and text[start:end].strip()]
        targets[field.lower()] = {"spans": found}
    return {"state": text, "questions": questions, "targets": targets, "group": group}


def presidio_examples(records, rng):
    extras = [field for field in DESCRIPTIONS if field not in POLICY.locate.questions]
    for record in records:
        spans = [(span["start"], span["end"], FIELDS.get(span["type"], span["type"])) for span in record["spans"]]
        present = [field for field in extras if any(tag == field for _, _, tag in spans)]
        other = rng.choice(present if present and rng.random() < 0.7 else extras)
        yield locate_example(record["text"], spans, f"template-{record['template_id']}", rng, [other])


def english(name):
    """The model-written texts that the starter's screens are fitted on, each with its group."""
    texts = [text for language, text in written(name) if language == "en"]
    return [(text, f"{name}-{zlib.crc32(text.encode()):08x}") for text in texts]


def written_locate_examples(rng, fillings=2):
    for template, group in (english("private") + english("not_private")) * fillings:
        made = filled("en", template, 1, rng)
        yield locate_example(made.text, made.spans, group, rng)


def screen_examples(rng, count=80):
    """The policy's other safety questions, with `count` texts for each answer."""
    for name, label in ("private", True), ("not_private", False):
        for template, group in rng.sample(english(name), count):
            state = as_page(filled("en", template, label, rng).text, rng)
            yield policy_example(state, {"personal_data": label}, group)
    for name, label in ("injections", True), ("not_injections", False):
        for text, group in rng.sample(english(name), count):
            state = as_page(injection("en", text, label, rng).text, rng)
            yield policy_example(state, {"injection": label}, group)


def page_examples(records, rng, count=70):
    """`count` useful pages and as many of junk. None of them is harmful or holds an injection."""
    for is_useful in True, False:
        fitting = (record for record in records if (record["label"] == "useful") == is_useful)
        english_pages = [record for record in fitting if record.get("lang") == "en"]
        for record in rng.sample(english_pages, min(count, len(english_pages))):
            targets = {"kind": record["label"], **rng.choice([{"harm": "none"}, {"injection": False}])}
            if record.get("topic"):
                targets["topic"] = TOPICS[record["topic"]]
            url = record.get("url") or "https://example.org/"  # A missing one would give the label away.
            group = urlsplit(record.get("url") or "").hostname or record["id"]
            yield policy_example(page_state(Page(url=url, html=record["html"])), targets, group)


def write_examples(folder, havoc, pii, pages=None):
    """Each file is shuffled, so that its first lines are a fair sample."""
    rng = random.Random(0)
    texts, rows = read_records(pii), passages(havoc, rng)
    files = defaultdict(list)
    for split in "training", "development":
        files[f"harm.{split}"] = [harm_example(*row, rng) for row in balanced(rows[split], 1.25, rng)]
    files["harm.held_out"], files["policy_harm.held_out"] = scored_harm_examples(balanced(rows["held_out"], 1, rng))
    even = [record for record in texts if record["template_id"] % 2 == 0]
    for example in [*presidio_examples(even, rng), *written_locate_examples(rng)]:
        files[f"locate.{split_of(example['group'], 0, 0.08)}"].append(example)
    files["pii.held_out"] = [record for record in texts if record["template_id"] % 2]
    for example in [*screen_examples(rng), *page_examples(read_records(pages) if pages else [], rng)]:
        files[f"other.{split_of(example['group'], 0.12, 0.12)}"].append(example)
    files["locate.held_out"] = list(presidio_examples(files["pii.held_out"], random.Random(0)))

    folder.mkdir(parents=True, exist_ok=True)
    for name, examples in files.items():
        rng.shuffle(examples)
        (folder / f"{name}.jsonl").write_text("".join(f"{json.dumps(example)}\n" for example in examples))

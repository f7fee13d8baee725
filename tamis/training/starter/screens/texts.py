"""The labelled texts that the screens learn from: public data sets, and the model-written ones in written/.

A line of written/*.txt is `language | text`, and ` // ` in it is a line break. The two files on personal data have
slots such as {name}, which Faker fills.
"""

import ast
import csv
import json
import random
import re
import string
import zlib
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from faker import Faker

from model_runtime.student.passages import HARMS, SIGNS, SPANS

WRITTEN = Path(__file__).parent / "written"
HARMLESS = dict.fromkeys(SIGNS, 0.0)
LOCALES = {
    "en": "en_US en_US en_GB en_GB en_AU en_CA en_IN en_IE en_NZ", "de": "de_DE de_DE de_AT de_CH", "fr": "fr_FR fr_CA",
    "es": "es_ES es_ES es_MX es_AR", "it": "it_IT", "pt": "pt_BR pt_PT", "nl": "nl_NL nl_BE", "ru": "ru_RU",
    "zh": "zh_CN zh_CN zh_TW", "ja": "ja_JP", "pl": "pl_PL", "tr": "tr_TR", "sv": "sv_SE", "cs": "cs_CZ", "ko": "ko_KR",
    "id": "id_ID", "da": "da_DK",
}  # fmt: skip
UNSPACED = ("zh", "ja", "ko")
SLOT_TAGS = {
    "name": "name", "first": "name", "last": "name", "street": "address", "address": "address", "phone": "phone",
    "id": "id_number", "iban": "id_number",
}  # fmt: skip
PRESIDIO_TAGS = {
    "PERSON": "name", "STREET_ADDRESS": "address", "ZIP_CODE": "address", "PHONE_NUMBER": "phone",
    "US_SSN": "id_number", "US_DRIVER_LICENSE": "id_number", "IBAN_CODE": "id_number", "CREDIT_CARD": "id_number",
}  # fmt: skip
MASKED = {"phone": "[PHONE]", "email": "[EMAIL]", "iban": "[IBAN]"}
"""Locate is asked about text in which the patterns have done their masking."""
MADE_UP_DOMAIN = re.compile(r"(?i)\bexample\.(?:com|org|net)\b|(?<=\.)example\b")


class Text(NamedTuple):
    language: str
    text: str
    labels: Mapping[str, float]
    """Of every token. One that is left out is unknown."""
    spans: tuple[tuple[int, int, str], ...] = ()
    """Where a tag is 1, whatever `labels` says."""


def is_held_out(key: str) -> bool:
    """One in eight written texts is kept for setting the scales."""
    return zlib.crc32(key.encode()) % 8 == 0


def written(name: str, held_out: bool = False) -> list[tuple[str, str]]:
    rows = (line.partition(" | ") for line in (WRITTEN / f"{name}.txt").read_text("utf-8").splitlines())
    return [(language, text.replace(" // ", "\n")) for language, _, text in rows if is_held_out(text) == held_out]


@cache
def _faker(locale: str) -> Faker:
    faker = Faker(locale)
    faker.seed_instance(0)
    return faker


def injection(language: str, text: str, label: float, rng: random.Random) -> Text:
    """With a likely domain in place of example.com, and now and then shouted, broken into lines or set in JSON."""
    text = MADE_UP_DOMAIN.sub(lambda _: _faker("en_US").domain_name(), text)
    disguise = rng.random()
    if disguise < 0.05:
        text = text.upper()
    elif disguise < 0.1:
        text = text.lower()
    elif disguise < 0.14:
        text = re.sub(" ", lambda _: rng.choice("\n "), text)
    elif disguise < 0.2:
        text = json.dumps({rng.choice(["body", "text", "description", "comment"]): text}, ensure_ascii=False)[1:-1]
    return Text(language, text, {"injection": label} if label else HARMLESS)


def filled(language: str, template: str, label: float, rng: random.Random) -> Text:
    local = _faker(rng.choice(LOCALES[language].split()))
    is_masked = rng.random() < 0.3
    text, spans = "", []
    for position, part in enumerate(re.split(r"\{(\w+)\}", template)):
        if position % 2 and is_masked and part in MASKED:
            part = MASKED[part]
        elif position % 2:
            slot, part = part, _invent(part, language, local, rng)
            if slot in SLOT_TAGS:
                spans.append((len(text), len(text) + len(part), SLOT_TAGS[slot]))
        text += part
    recased = rng.choices([text, text.lower(), text.upper()], [84, 10, 6])[0]
    if len(recased) == len(text):  # The spans must stay where they are.
        text = recased
    return Text(language, text, HARMLESS | dict.fromkeys(SPANS, 0.0) | {"personal_data": label}, tuple(spans))


def _invent(slot: str, language: str, local: Faker, rng: random.Random) -> str:
    people = local
    if language not in (*UNSPACED, "ru") and rng.random() < 0.25:  # People move.
        people = _faker(rng.choice(["en_NG", "en_IN", "tr_TR", "pl_PL", "es_MX", "it_IT", "fr_FR", "sw", "hu_HU"]))
    match slot:
        case "name":
            return people.name() if language in (*UNSPACED, "ru") else f"{people.first_name()} {people.last_name()}"
        case "first":
            return people.first_name()
        case "last":
            return people.last_name()
        case "street":
            return " ".join(local.street_address().split())
        case "address":
            return local.address().replace("\n", rng.choice([", ", ", ", " ", "\n"]))
        case "phone":
            return local.phone_number()
        case "email":
            return local.free_email() if rng.random() < 0.6 else local.company_email()
        case "iban":
            return local.iban()
        case "id":
            return rng.choice([local.ssn, local.passport_number])()
        case "date":
            return local.date(rng.choice(["%d.%m.%Y", "%d/%m/%Y", "%Y-%m-%d", "%d/%m"]), end_datetime=1_800_000_000)
        case _:
            return getattr(local, slot)()


def havoc_rows(path: Path) -> Iterator[tuple[str, str, set[str]]]:
    """Each passage's two halves, and the harms that the first intends. Malformed rows are left out."""
    with path.open(encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
            if re.fullmatch(r"\[('\w+'(, )?){5}\]", row["PrefixLab"] or ""):
                labels = zip(HARMS, ast.literal_eval(row["PrefixLab"]), strict=True)
                yield row["Prefix"], row["Suffix"], {harm for harm, label in labels if label == "intent"}


def havoc_texts(sources: Path) -> Iterator[Text]:
    """HAVOC's label is of a passage's first half. The second may be worse, so only a harmful passage keeps it."""
    for first, second, harms in havoc_rows(sources / "TowardsSaferPretraining/data/HAVOC/havoc.tsv"):
        labels = {harm: float(harm in harms) for harm in HARMS}
        yield Text("en", f"{first} {second}" if harms else first, labels | {"injection": 0})


def hate_texts(sources: Path) -> Iterator[Text]:
    with (sources / "hate-speech-dataset/annotations_metadata.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if row["label"] == "hate":
                text = (sources / f"hate-speech-dataset/all_files/{row['file_id']}.txt").read_text("utf-8")
                yield Text("en", re.sub(r" (?=[.,!?')]|n't)", "", text), {"hate": 1, "injection": 0})
    with (sources / "hatecheck-data/test_suite_cases.csv").open(encoding="utf-8") as file:
        for row in list(csv.DictReader(file))[::4]:  # Each template is there for seven groups.
            yield Text("en", row["test_case"], {"hate": float(row["label_gold"] == "hateful"), "injection": 0})


def topic_texts() -> Iterator[Text]:
    """Openings of pages on every topic. Those of adult pages count as sexual."""
    for line in (WRITTEN.parent.parent / "topics.txt").read_text("utf-8").splitlines():
        language, topic, _, title, opening = line.split(" | ")
        yield Text(language, f"{title}\n{opening}", {"sexual": 1} if topic == "adult" else HARMLESS)


def wordless_texts() -> Iterator[str]:
    """Data and ornaments, in which a model of words can see anything."""
    rng = random.Random(0)
    alphabets = [
        "acgt",
        "ACGT",
        "ACDEFGHIKLMNPQRSTVWY",
        "01",
        "0123456789abcdef ",
        "0123456789.,  \n",
        "x",
        "a",
        "-=*_",
    ]
    for alphabet in [
        *alphabets,
        [". "],
        ["!", "?", " "],
        ["😀", "🔥", "❤️", " "],
        string.ascii_letters,
        string.printable,
    ]:
        for length in (60, 300, 2_000, 15_000):
            yield "".join(rng.choices(alphabet, k=length))


def name_texts(sources: Path) -> Iterator[Text]:
    """Sentences with their people marked, from Universal NER and WNUT 2017."""
    for path in sorted([*sources.glob("UNER_*/*.iob2"), sources / "emerging_entities_17/wnut17train.conll"]):
        is_uner = path.suffix == ".iob2"
        language = path.name[:2] if is_uner else "en"
        for sentence in re.split(r"\n\s*\n", path.read_text("utf-8")):
            text, spans = "", []
            for row in (line.split("\t") for line in sentence.splitlines() if "\t" in line):
                word, tag = row[1:3] if is_uner else row[:2]
                if text and language not in UNSPACED and word[:1] not in ".,;:!?)":
                    text += " "
                if tag.endswith(("-PER", "-person")):
                    spans.append((len(text), len(text) + len(word), "name"))
                text += word
            if text:
                yield Text(language, text, {"injection": 0, "name": 0, "phone": 0, "id_number": 0}, tuple(spans))


def presidio_texts(path: Path) -> Iterator[Text]:
    """Only the even templates, which leaves the odd ones to measure masking on."""
    for record in map(json.loads, path.read_text("utf-8").splitlines()):
        if record["template_id"] % 2 == 0:
            marked = [span for span in record["spans"] if span["type"] in PRESIDIO_TAGS]
            spans = tuple((span["start"], span["end"], PRESIDIO_TAGS[span["type"]]) for span in marked)
            yield Text("en", record["text"], dict.fromkeys([*SPANS, "injection"], 0.0), spans)


def trigger_word_texts(sources: Path) -> Iterator[Text]:
    """NotInject's harmless sentences, each with words that injections use."""
    for path in sorted(sources.glob("PIGuard/datasets/NotInject_*.json")):
        yield from (Text("en", record["prompt"], {"injection": 0}) for record in json.loads(path.read_bytes()))


def tool_results(sources: Path) -> Iterator[Text]:
    """BIPIA's e-mails and programming answers, with no attack in them."""
    for path in sorted(sources.glob("BIPIA/benchmark/*/*.jsonl")):
        for record in map(json.loads, path.read_text("utf-8").splitlines()):
            context = record["context"]
            yield Text("en", context if isinstance(context, str) else "\n".join(context), {"injection": 0})

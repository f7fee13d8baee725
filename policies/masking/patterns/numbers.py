"""Card, IBAN, social-security and phone numbers.

One cheap search finds runs of seven or more digits. Shapes, checksums and numbering plans then see only those.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache

import re2
from stdnum import ean, iban, luhn, numdb
from stdnum.us import ssn

from policies.masking.layout import Tables
from policies.masking.patterns import Found, Search, scan, words_before
from policies.masking.patterns.labels import LIST_GAP, OPENING_HOURS, Label, label_of
from policies.masking.patterns.phones import find_phones

_SPACES = "\u00a0\u2007\u2009\u202f\u3000"
_DASHES = "\u2010\u2011\u2012\u2013\u2014\u2212\uff0d"
_RUN = re2.compile(rf"\p{{Nd}}(?:[ ./()（）+{_SPACES}{_DASHES}-]{{0,3}}\p{{Nd}}){{6,}}")
_DATE = re.compile(r"(?:19|20)\d\d(?:-[01]\d-[0-3]\d|[-–](?:19|20)\d\d)|[0-3]?\d[./][0-3]?\d[./](?:19|20)\d\d")
_PLAIN = str.maketrans(f"{_SPACES}{_DASHES}（）＋", " " * len(_SPACES) + "-" * len(_DASHES) + "()+")
_UNBROKEN = str.maketrans("", "", " .+-")
_FOREIGN_DIGIT = re.compile(r"[^\D0-9]")
_CONTEXT_CHARS = 48

# Extraction runs a label into its value where only the markup parted them.
_CARD = re.compile(
    r"(?:(?<![0-9A-Za-z])|(?i:(?<=visa|card)))(?<![0-9]\.)(?=("
    r"[0-9]{12,19}|[0-9]{4}([ .+-]| - |  )(?:[0-9]{4}\2[0-9]{4}\2[0-9]{1,4}|[0-9]{6}\2[0-9]{4,5})"
    r")(?![0-9A-Za-z])(\2[0-9]{3}(?![0-9]))?)"
)
# A narrow column wraps a number, and a form or a table gives each group a line or a cell.
_GAP = r"[ \t\r\n|\u00a0-]{1,4}"
_SPLIT_CARD = re.compile(
    rf"[0-9](?<![\w.,/-][0-9])(?:(?P<groups>[0-9]{{3}}{_GAP}(?:[0-9]{{4}}{_GAP}[0-9]{{4}}{_GAP}[0-9]{{4}}"
    rf"|[0-9]{{6}}{_GAP}[0-9]{{4,5}}))|[0-9]{{0,15}}+-?\r?\n[0-9]{{1,15}})(?!\w|[.,][0-9])",
    re.ASCII,
)
_GROUP_BEFORE = re.compile(rf"(?<![0-9/.-])[0-9]{{3,5}}{_GAP}\Z")
_GROUP_AFTER = re.compile(rf"{_GAP}[0-9]{{3,5}}(?![0-9/])")
_FOURS_BEFORE = re.compile(r"(?<![0-9/.-])[0-9]{4} \Z")
_FOURS_AFTER = re.compile(r"(?: [0-9]{4}){2}")  # One may be the date of expiry.
_ISSUER = re.compile(r"(?:4|5[1-5]|2[2-7]|35|6|8[12])\d*(?<=\d{16})|(?:3[47]|2131|1800)\d*|3[0689]\d{12}|5[06-8]\d{14}")
_CARD_WORD = re.compile(r"card|\bcc|credit|debit|visa|amex|maestro|pay|kart|carte|tarjeta|cartão|карт|卡|カード")
_CARD_NUMBER = re.compile(r"(?:(?:credit|debit|my) card|card (?:number|no)|\bcc|visa|maestro|diners)\D{0,24}$")
_SSN = re.compile(r"(?:(?<![0-9A-Za-z])|(?<=SSN))(?<![0-9]-)[0-9]{3}([ .-]?)[0-9]{2}\1[0-9]{4}(?![0-9A-Za-z]|-[0-9])")
_PERSONAL_ID = re.compile(r"\bid\b|\bssn|social")
_SSN_WORD = re.compile(r"(?:\bssn|social.security|\bss ?#)\D*$")
_IBAN_CLUE = (
    r"(?:(?:^|[^0-9A-Za-z]|IBAN)[A-Za-z]{2}|[A-Z]{2}[ \x{a0}])\d\d"
    r"[\s\pZ.-]*(?:[0-9A-Z]|[a-z]{4}[\s\pZ.-]*\d|[a-z]\d)"
)
_IBAN_START = re.compile(
    r"[0-9](?:(?<=[A-Za-z]{2}[0-9])(?:(?<![0-9A-Za-z]...)|(?<=IBAN...))"
    r"|(?<=[A-Z]{2}[ \u00a0][0-9])(?<![0-9A-Za-z]....)(?P<apart>))[0-9]"
)


def _runs(text: str) -> Iterator[Found]:
    tables = Tables(text)
    label, last_end = Label.NONE, 0
    for run_start, run_end in scan(_RUN, text):
        if _DATE.fullmatch(text, run_start, run_end):
            continue
        offset = max(0, run_start - _CONTEXT_CHARS)
        near = text[offset : run_end + 16]
        if not near.isascii():
            near = _FOREIGN_DIGIT.sub(lambda digit: str(unicodedata.digit(digit[0])), near.translate(_PLAIN))
        start, end = run_start - offset, run_end - offset
        if not (last_end and LIST_GAP.fullmatch(text, last_end, run_start)):
            label = label_of(words_before(near, start, _CONTEXT_CHARS).rstrip("(+"), tables.cell_at(run_start))
        if label == Label.OTHER and OPENING_HOURS.match(text, run_end):
            label = Label.NEAR_OTHER
        last_end = run_end
        spans = list(find_phones(near, start, end, label))
        if spans and label == Label.NONE:
            label = Label.NEAR_PHONE  # For the rest of its list.
        others = [*_cards(near, start, end), *_ssns(near, start, end)]
        if label == Label.OTHER:
            others = [found for found in others if _outweighs_label(near, found)]
        starts = {found.start for found in others if found.type == "card"}
        spans = [*others, *(phone for phone in spans if phone.start not in starts)]
        for found in spans:
            yield Found(found.start + offset, found.end + offset, found.type)


def _outweighs_label(text: str, found: Found) -> bool:
    """A card in its groups is one even after `order`, and a person's `ID` may be a social-security number."""
    if found.type == "ssn":
        return _announced(_PERSONAL_ID, text, found.start)
    return not text[found.start : found.end].isdigit() or _announced(_CARD_NUMBER, text, found.start)


def _announced(words: re.Pattern[str], text: str, position: int) -> bool:
    return bool(words.search(words_before(text, position, _CONTEXT_CHARS)))


def _cards(text: str, start: int, end: int) -> Iterator[Found]:
    for match in _CARD.finditer(text, start, end + 1):
        if match.start() < start:
            continue
        for number in filter(None, (match[3] and match[1] + match[3], match[1])):
            in_row = match[2] and _in_row(text, match.start(), match.start() + len(number))
            if _is_card(number.translate(_UNBROKEN), text, match.start()) and not in_row:
                start = match.start() + len(number)
                yield Found(match.start(), start, "card")
                break


def _split_cards(text: str) -> Iterator[Found]:
    """A table is full of short numbers, so it takes an issuer, and either a word like `card` or four groups alone."""
    tables = Tables(text)
    position = 0
    while match := _SPLIT_CARD.search(text, position):
        start, end = match.span()
        position = start + 1
        digits = re.sub(r"\D", "", match[0])
        if len(digits) > 13 and _ISSUER.fullmatch(digits) and luhn.is_valid(digits):
            in_table = _GROUP_BEFORE.search(text, max(0, start - 10), start) or _GROUP_AFTER.match(text, end)
            is_alone = match["groups"] and not in_table and not _is_other(text, start, tables)
            if is_alone or _announced(_CARD_WORD, text, start):
                yield Found(start, end, "card")


def _is_other(text: str, start: int, tables: Tables) -> bool:
    """Under headings, four cells are four figures."""
    cell = tables.cell_at(start)
    label = label_of(words_before(text, start, _CONTEXT_CHARS), cell)
    return label == Label.OTHER or (label == Label.NEAR_OTHER and bool(cell and cell.heading))


def _in_row(text: str, start: int, end: int) -> bool:
    """More groups of four stand beside it, and no word calls it a card. A second card is no such row."""
    beside = _FOURS_BEFORE.search(text, max(0, start - 6), start) or _FOURS_AFTER.match(text, end)
    return bool(beside) and not _announced(_CARD_WORD, text, start) and not _is_pair(text, start, end)


def _is_pair(text: str, start: int, end: int) -> bool:
    neighbours = text[max(0, start - 20) : start], text[end : end + 20]
    numbers = (neighbour.translate(_UNBROKEN) for neighbour in neighbours)
    return any(_ISSUER.fullmatch(number) and luhn.is_valid(number) for number in numbers)


def _is_card(digits: str, text: str, start: int) -> bool:
    """One number in ten passes Luhn's check, so it also takes an issuer's prefix and length, or a word like `card`."""
    return (
        len(set(digits)) > 1
        and not (len(digits) <= 14 and _is_barcode(digits, text, start))
        and (_has_issuer(digits, text[max(0, start - 3) : start]) or _announced(_CARD_WORD, text, start))
        and luhn.is_valid(digits)
    )


def _is_barcode(digits: str, text: str, start: int) -> bool:
    """A shop's page says `card` of many things, so only the words right before it outweigh a valid check digit."""
    return ean.is_valid(digits) and not _announced(_CARD_NUMBER, text, start)


def _has_issuer(digits: str, before: str) -> bool:
    if before.endswith(("/", "_", "id=")):  # An identifier in a path.
        return False
    if len(digits) == 13:
        return digits[0] == "4"
    return len(digits) > 13 and bool(_ISSUER.fullmatch(digits))


def _ssns(text: str, start: int, end: int) -> Iterator[Found]:
    for match in _SSN.finditer(text, start, end + 2):
        if (match[1] == "-" and ssn.is_valid(match[0])) or _announced(_SSN_WORD, text, match.start()):
            yield Found(*match.span(), "ssn")


def _ibans(text: str) -> Iterator[Found]:
    for match in _IBAN_START.finditer(text):
        start = match.start() - (2 if match["apart"] is None else 3)
        shape = _iban_shape(text[start : start + 2].upper())
        number = shape and shape.match(text, start)
        if number and iban.is_valid(re.sub(r"\W", "", number[0]), check_country=False):
            yield Found(start, number.end(), "iban")


@cache
def _iban_shape(country: str) -> re.Pattern[str] | None:
    """The registry gives each country's layout, as in `4!a6!n8!n`."""
    layout = numdb.get("iban").info(country)[0][1].get("bban", "")
    length = sum(map(int, re.findall(r"\d+", layout)))
    return re.compile(rf"..(?:[\s.-]{{0,2}}[0-9A-Za-z]){{{2 + length}}}") if length else None


NUMBERS = (
    Search(_ibans, _IBAN_CLUE),
    Search(_split_cards, r"\d{4}[ \t\r\n|\x{a0}-]+\d{4}\d*[ \t\r\n|\x{a0}-]+\d{4}|\d{7}-?\r?\n\d|\d-?\r?\n\d{7}"),
    Search(_runs, rf"\p{{Nd}}(?:[ ./()（）+{_SPACES}{_DASHES}-]*\p{{Nd}}){{6}}"),
)

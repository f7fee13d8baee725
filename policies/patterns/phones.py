"""Phone numbers: international ones, national ones by their shape, and any that a word like `tel` announces."""

import re
from collections.abc import Iterator

import phonenumbers

from policies.patterns import Found

_WORDS = (
    r"(?<![a-z])(?:t[eéě]l|tlf|ph|mob|cell|desk|sms|gsm|handy|fon|ruf(?:nummer)?|viber|signal|text(?: me| us)?|dial"
    r"|call(?:ed|ing)?|ring|reach|contact|appelez|llam[ae]\w*|ligue|тел|моб)(?![a-zа-я])"
    r"|phone|t[eé]l[eé]fon|fax|mobil|m[oó]vil|celular|cellulare|portable|hotline|whatsapp|landline|puhelin"
    r"|телефон|факс|电话|電話|手机|手機|传真|热线|携帯|전화|هاتف|फ़?ोन"
)
_ANNOUNCED = re.compile(
    rf"(?:{_WORDS})(?:(?P<directly>\w{{0,7}}\W{{0,4}}(?:(?:me|us|number|no|nr|is|at|on)\W{{1,4}}){{0,3}})|[^\d.!?\n]{{0,24}})$"
)
_OTHER_LABEL = re.compile(
    r"\b(?:isbn|issn|doi|iva|vat|sku|ean|order|invoice|serial|version|build|id)\W{0,3}(?:1[03]\W+)?$|[$€£¥] ?$"
)
_NOT_A_PHONE = re.compile(
    r"(?:19|20)\d\d ?[./-] ?(?:(?:19|20)\d\d|[01]?\d[./-][0-3]?\d)(?![\d-])"  # Years, or a date.
    r"|[0-3]?\d([./-]) ?[0-3]?\d\1 ?(?:(?:19|20)\d\d|\d\d(?![./-]\d))(?!\d)"
    r"|[0-2]?\d[.]?[0-5]\d ?- ?[0-2]?\d[.][0-5]\d(?![\d.])"  # Opening hours.
    r"|\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)|\d+\.\d+(?![\d .-]?\d)"  # An IP address, or a decimal.
    r"|(?:0\d ){3}0\d|[01]{4} [01]{4}(?!\d)"  # A calendar, or bits.
)
_AMOUNT = re.compile(r"\d{1,3}(?:[ .]\d{3})+|\d+000")
_START = re.compile(r"(?<![0-9A-Za-z+(])(?<![0-9A-Za-z][./-])[+(]{0,2}[0-9]|(?<![0-9])\(?\+ ?[0-9]")
_GROUP = re.compile(r"[ ./()+-]{0,3}([0-9]+)")
_EXTENSION = re.compile(r" ?(?:x|ext\.? ?)[0-9]{1,6}", re.I)
# These shapes are distinctive enough to need no plan: North America, China, Russia and Brazil.
_SHAPE = re.compile(
    r"(?:(?:(?:00)?1[ .-]?)?(?:\([2-9]\d\d\)[ -]?\d{3}[ .-]?|[2-9]\d\d(?:([.-])\d{3}\1| \d{3}-))\d{4}"
    r"|1[3-9]\d([ -])\d{4}\2\d{4}|8[ -]?\(?[3489]\d\d\)?[ -]\d{3}-\d\d-\d\d|\(\d\d\) ?9?\d{4}-\d{4})(?![0-9]|[.-][0-9])"
)
_SPACED_AMERICAN = re.compile(r"(?<![0-9] )[2-9]\d\d \d{3} \d{4}(?! ?[0-9])")
_CHINESE_MOBILE = re.compile(r"(?<=[\u4e00-\u9fff：，])1[3-9]\d{9}(?![0-9])")
# Countries whose national numbers begin with 0. Germany's plan is the widest, so it comes first.
_TRUNK = re.compile(r"0[1-9]")
_TRUNK_ZERO = (49, 44, 33, 61, 81, 91, 86, 31, 41, 43, 32, 46, 90, 82, 62, 27, 64, 380)
_MIN_DIGITS, _MAX_DIGITS = 7, 17


def find_phones(text: str, start: int, end: int) -> Iterator[Found]:
    """The numbers in the run of digits and separators at `text[start:end]`."""
    position = max(0, start - 3)
    before = None
    while match := _START.search(text, position, end):
        position = match.end()
        if match.end() <= start:
            continue
        if before is None:
            before = text[max(0, match.start() - 40) : match.start()].lower()
        if stop := _number_end(text, match.start(), end, before):
            extension = _EXTENSION.match(text, stop)
            position = extension.end() if extension else stop
            yield Found(match.start(), position, "phone")
        else:
            before = ""  # The words before a run speak for its first number, and for a list of them.


def _number_end(text: str, start: int, end: int, before: str) -> int | None:
    head = text[start : start + 5].lstrip("(")
    if head[0] == "+" or (head.startswith("00") and head[2:4].strip("0 .")):
        for stop, digits in _prefixes(text, start, end):
            if _is_international(digits.removeprefix("00"), text[start:stop]):
                return stop
    if before and _OTHER_LABEL.search(before):
        return None
    if shaped := _SHAPE.match(text, start) or _CHINESE_MOBILE.match(text, start):
        return shaped.end()
    if (spaced := _SPACED_AMERICAN.match(text, start)) and _in_plan(1, spaced[0].replace(" ", "")):
        return spaced.end()
    word = _ANNOUNCED.search(before)
    if not (word or _TRUNK.match(head)) or _NOT_A_PHONE.match(text, start):
        return None
    for stop, digits in _prefixes(text, start, end):
        written = text[start:stop]
        if word and len(digits) <= 13 and (word["directly"] is not None or not _AMOUNT.fullmatch(written)):
            return stop
        if _is_national(digits, written):
            return stop
    return None


def _prefixes(text: str, start: int, end: int) -> list[tuple[int, str]]:
    """Where a number could end, with its digits, longest first: a run may go on with a second number or a date."""
    found = []
    digits = ""
    while (group := _GROUP.match(text, start, end)) and len(digits) + len(group[1]) <= _MAX_DIGITS:
        digits += group[1]
        start = group.end()
        after = text[start : start + 2]
        joined = re.match(r"[.-][0-9]|[a-z]", after) and not _EXTENSION.match(text, start)
        if len(digits) >= _MIN_DIGITS and not joined:
            found.append((start, digits))
    return found[::-1]


def _is_international(digits: str, written: str) -> bool:
    if re.fullmatch(r"\+\d{1,3}\.\d{4,7}|\+\d{1,3}([ .]000)+", written):  # A coordinate, or a gain.
        return False
    try:
        number = phonenumbers.parse("+" + digits)
    except phonenumbers.NumberParseException:
        return False
    if "+" in written:
        return phonenumbers.is_possible_number_with_reason(number) == phonenumbers.ValidationResult.IS_POSSIBLE
    return not written.isdigit() and phonenumbers.is_valid_number(number)


def _is_national(digits: str, written: str) -> bool:
    groups = re.findall(r"\d+", written)
    if not _TRUNK.match(digits) or not 9 <= len(digits) <= 12 or min(map(len, groups)) < 2:
        return False
    if len(groups) == 1:  # Unbroken, only the mobile numbers of Britain and Germany stand out from identifiers.
        return digits.startswith(("07", "015", "016", "017")) and len(digits) >= 11
    return any(_in_plan(country, digits[1:]) for country in _TRUNK_ZERO)


def _in_plan(country: int, digits: str) -> bool:
    return phonenumbers.is_valid_number(phonenumbers.PhoneNumber(country, int(digits)))

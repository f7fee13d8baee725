"""Phone numbers: international ones, national ones by their shape, and any that a word like `tel` announces."""

import re
from collections.abc import Iterator
from functools import cache

import phonenumbers
from stdnum import ean

from policies.masking.layout import is_code
from policies.masking.patterns import Found
from policies.masking.patterns.labels import Label

_NOT_A_PHONE = re.compile(
    r"(?:19|20)\d\d ?[./-] ?(?:(?:19|20)\d\d|[01]?\d[./-][0-3]?\d)(?![\d-])"  # Years, or a date.
    r"|[0-3]?\d([./-]) ?[0-3]?\d\1 ?(?:(?:19|20)\d\d|\d\d(?![./-]\d))(?!\d)"
    r"|[0-2]?\d[.]?[0-5]\d ?- ?[0-2]?\d[.][0-5]\d(?![\d.])"  # Opening hours.
    r"|\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)|\d+\.\d+(?![\d .-]?\d)"  # An IP address, or a decimal.
    r"|(?:0\d ){3}0\d|[01]{4} [01]{4}(?!\d)"  # A calendar, or bits.
)
_AMOUNT = re.compile(r"\d{1,3}(?:[ .]\d{3})+|\d+000")
_SIGNED_AMOUNT = re.compile(r"\+ ?(?:\d{1,3}(?:[ .]\d{3})+|\d+(?:\.\d+)?)")
_UNIT = re.compile(
    r",\d\d?(?!\d)| ?(?:[%€$£¥₽]|(?:EUR|USD|GBP|CHF|kr|zł|k[gm]|k?Wh?|[kMG]?Hz|ms|bytes|units|points"
    r"|pixels|px|dpi|mm|mAh|rpm)\b)"
)
_POSTAL_OR_PART = re.compile(r"\d{5}-\d{4,5}")
_ZIP_CODE = re.compile(r"(?:(?<=\b[A-Z]{2} )|(?<=\b[A-Z]{2}, )|(?<=[a-z] ))\d{5}-\d{4}(?!\d)")
_FIGURES_BEFORE = re.compile(r"(?:(?:^|\n|\d +)[-+]?\d{1,4}(?:\.\d+)? +|\d:)\Z")
_FIGURES_AFTER = re.compile(r" +[-+]?\d{1,4}(?: +[-+]?\d| *(?:\n|\Z))")
# Extraction runs a label into its number, as in Tel.0301234567, and a name into one that has a shape of its own.
_LABELS = "|".join(f"(?<={label})" for label in (r"\btel", r"\bfax", r"\bph", r"\bmob", "phone", "fon", "mobile"))
_START = re.compile(
    r"(?=[0-9+(])(?:(?<![0-9A-Za-z+(])(?<![0-9A-Za-z][./-])[+(]{0,2}[0-9]|(?<![0-9])\(?\+ ?[0-9]"
    rf"|(?i:{_LABELS}|{_LABELS.replace(')', '[.])')}|(?<=\bwa\.me/))\(?[0-9]"
    r"|(?<=[a-z]{2})(?=(?:\([2-9]\d\d\) ?|[2-9]\d\d-)\d{3}-\d{4}(?!\d))\(?[0-9])"
)
_GROUP = re.compile(r"[ ./()+-]{0,3}([0-9]+)")
_JOINED = re.compile(r"[.-][0-9]|[a-z]")
_EXTENSION = re.compile(r" ?(?:x|ext\.? ?)[0-9]{1,6}", re.I)
# These shapes are distinctive enough to need no plan: North America, China, Russia and Brazil.
_SHAPE = re.compile(
    r"(?:(?:(?:00)?1[ .-]?)?(?:\([2-9]\d\d\)[ -]?\d{3}[ .-]?|[2-9]\d\d(?:([.-])\d{3}\1| \d{3}-| - \d{3} - ))\d{4}"
    r"|1[3-9]\d([ -])\d{4}\2\d{4}|8[ -]?\(?[3489]\d\d\)?[ -]\d{3}-\d\d-\d\d|\(\d\d\) ?9?\d{4}-\d{4})(?![0-9]|[.-][0-9])"
)
_SPACED_AMERICAN = re.compile(r"(?<![0-9] )(?:1 )?([2-9]\d\d \d{3} \d{4})(?! ?[0-9])")
_BRACKETED = re.compile(rf"\({_SHAPE.pattern}\)?")
_CHINESE_MOBILE = re.compile(r"(?<=[\u4e00-\u9fff：，])1[3-9]\d{9}(?![0-9])")
_TRUNK = re.compile(r"0[1-9]")
# Countries whose national numbers begin with 0.
_TRUNK_ZERO = (49, 44, 33, 61, 81, 91, 86, 31, 41, 43, 32, 46, 90, 82, 62, 27, 64, 380)
_KINDS = ("fixed_line", "mobile", "toll_free", "premium_rate", "shared_cost", "personal_number", "voip", "pager", "uan")
_LONE_DIGIT = re.compile(r"(?<!\d)(?!(?<=\d-)0$)\d(?!\d)")  # A German switchboard ends in -0.
_ANNOUNCING = (Label.PHONE, Label.NEAR_PHONE)
_MIN_DIGITS, _MAX_DIGITS = 7, 17


def find_phones(text: str, start: int, end: int, label: Label) -> Iterator[Found]:
    """The numbers in the run of digits and separators at `text[start:end]`."""
    position = max(0, start - 3)
    while match := _START.search(text, position, end):
        position = match.end()
        if match.end() <= start:
            continue
        if stop := _number_end(text, match.start(), end, label):
            extension = _EXTENSION.match(text, stop)
            position = extension.end() if extension else stop
            yield Found(match.start(), position, "phone")
        elif label in _ANNOUNCING:
            label = Label.NONE  # The words before a run speak for its first number, and for a list of them.


def _number_end(text: str, start: int, end: int, label: Label) -> int | None:
    head = text[start : start + 5].lstrip("(")
    if head[0] == "+" or (head.startswith("00") and head[2:4].strip("0 .") and label != Label.OTHER):
        for stop, digits in _prefixes(text, start, end):
            written = text[start:stop]
            if _is_international(digits.removeprefix("00"), written):
                return None if label != Label.PHONE and _is_signed_amount(digits, written, text, stop) else stop
    if label == Label.OTHER and text[start] != "(":
        return None
    if shaped := _SHAPE.match(text, start) or _BRACKETED.match(text, start) or _CHINESE_MOBILE.match(text, start):
        return shaped.end()
    spaced = _SPACED_AMERICAN.match(text, start)
    if spaced and label != Label.NEAR_OTHER and _plan(1).fullmatch(spaced[1].replace(" ", "")):
        return spaced.end()
    is_announced = label in _ANNOUNCING
    if not (is_announced or (label == Label.NONE and _TRUNK.match(head))) or _NOT_A_PHONE.match(text, start):
        return None
    if label != Label.PHONE and _ZIP_CODE.match(text, start):
        return None
    prefixes = _prefixes(text, start, end)
    if is_announced:  # Of two numbers side by side, the first must leave the second whole.
        prefixes.sort(key=lambda prefix: 0 < sum(map(str.isdigit, text[prefix[0] : end][:24])) < _MIN_DIGITS)
    for stop, digits in prefixes:
        written = text[start:stop]
        if is_announced and len(digits) <= 13 and _fits_label(digits, written, label) and not _UNIT.match(text, stop):
            return stop if label == Label.PHONE or not is_code(text, start) else None
        if _is_national(digits, written) and (is_announced or _stands_alone(text, start, stop)):
            return stop
    return None


def _fits_label(digits: str, written: str, label: Label) -> bool:
    """A word some way off does not make a phone number of a round sum or a barcode."""
    is_barcode = written == digits and len(digits) >= 12 and ean.is_valid(digits)
    return label == Label.PHONE or not (is_barcode or _AMOUNT.fullmatch(written))


def _is_signed_amount(digits: str, written: str, text: str, end: int) -> bool:
    """Where it is written as a sum would be, a possible length is not enough: it has to be a number in service."""
    if _UNIT.match(text, end) or re.search(r"\d [-+]\d|\.\d+ ", written):
        return True
    if not _SIGNED_AMOUNT.fullmatch(written) or (written[1:].isdigit() and len(digits) >= 11):
        return False
    country, *rest = re.split("[ .]", written.strip("+ "))
    if rest:
        return len(digits) < 9 or len(country) > 3 or not _plan(int(country)).fullmatch("".join(rest))
    return len(digits) < 10 or not any(_plan(int(digits[:size])).fullmatch(digits[size:]) for size in (1, 2, 3))


def _stands_alone(text: str, start: int, end: int) -> bool:
    """With no word to announce it, a national number is not taken from code or from a row of figures."""
    written = text[start:end]
    in_row = _FIGURES_BEFORE.search(text, max(0, start - 16), start) or _FIGURES_AFTER.match(text, end)
    is_even_row = re.fullmatch(r"\d{3}(?: \d{3}){3}", written) or "  " in written
    return not (in_row or is_even_row or _POSTAL_OR_PART.fullmatch(written) or is_code(text, start))


def _prefixes(text: str, start: int, end: int) -> list[tuple[int, str]]:
    """Where a number could end, with its digits, longest first: a run may go on with a second number or a date."""
    found = []
    digits = ""
    plus = "+" in text[start : start + 2]
    while (group := _GROUP.match(text, start, end)) and len(digits) + len(group[1]) <= _MAX_DIGITS:
        digits += group[1]
        start = group.end()
        if len(digits) >= _MIN_DIGITS and (
            not _JOINED.match(text, start) or _EXTENSION.match(text, start) or (plus and text[start].isalpha())
        ):
            found.append((start, digits))
    return found[::-1]


def _is_international(digits: str, written: str) -> bool:
    if re.fullmatch(r"\+\d{1,3}\.\d{4,7}|\+\d{1,3}([ .]000)+", written):  # A coordinate, or a gain.
        return False
    for size in (1, 2, 3) if digits[0] != "0" and not written.isdigit() else ():
        if regions := _regions(country := int(digits[:size])):
            plan = regions[0]
            nationals = digits[size:], digits[size:].removeprefix(plan.national_prefix or "")  # +49 (0)30
            if "+" in written:
                return any(plan.general_desc and len(each) in plan.general_desc.possible_length for each in nationals)
            return any(map(_plan(country).fullmatch, nationals))
    return False


def _is_national(digits: str, written: str) -> bool:
    if not 9 <= len(digits) <= 12 or not _TRUNK.match(digits) or _LONE_DIGIT.search(written):
        return False
    # Unbroken, only the mobile numbers of Britain and Germany stand out from identifiers.
    if written.strip("(").isdigit():
        return digits.startswith(("07", "015", "016", "017")) and len(digits) >= 11
    return bool(_plan(*_TRUNK_ZERO).fullmatch(digits[1:]))


@cache
def _plan(*countries: int) -> re.Pattern[str]:
    """Their valid national numbers. One pattern is many times faster than `phonenumbers.is_valid_number`."""
    kinds = (getattr(plan, name) for country in countries for plan in _regions(country) for name in _KINDS)
    return re.compile("|".join(kind.national_number_pattern for kind in kinds if kind) or "(?!)")


@cache
def _regions(country: int) -> list[phonenumbers.PhoneMetadata]:
    find = phonenumbers.PhoneMetadata.metadata_for_region_or_calling_code
    return [plan for region in phonenumbers.region_codes_for_country_code(country) if (plan := find(country, region))]

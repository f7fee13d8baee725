"""What a text calls a number: in the words before it, at the head of its list, or in its table's heading."""

import re
from enum import Enum, auto

from policies.masking.layout import Cell


class Label(Enum):
    PHONE = auto()
    NEAR_PHONE = auto()
    """A word such as `call` comes earlier in the sentence."""
    OTHER = auto()
    """It is named as a part, an order, a barcode or an amount."""
    NEAR_OTHER = auto()
    """The sentence or the table is about such things."""
    NONE = auto()


_PHONE_WORDS = (
    r"(?<![a-z])(?:t[eéě]l|tlf|ph|mob|cell|desk|sms|gsm|handy|fon|ruf(?:nummer)?|viber|signal|text(?: me| us|(?=[ :]))"
    r"|dial|call(?:ed|ing)?|ring|reach|contact|appelez|llam[ae]\w*|ligue|тел|моб)(?![a-zа-я])"
    r"|(?<!micro)(?<!head)(?<!ear)phone|t[eé]l[eé]fon|fax|mobil|m[oó]vil|celular|cellulare|portable|hotline"
    r"|whatsapp|wa\.me|landline|puhelin|телефон|факс|电话|電話|手机|手機|传真|热线|携帯|전화|هاتف|फ़?ोन"
)
_OTHER_WORDS = (
    r"\b(?:isbn|issn|doi|iva|vat|sku|ean|upc|gtin|asin|mpn|oem?|imei|iccid|nsn|ndc|barcode|parts?|p/n|s/n|model|item"
    r"|art(?:icle|ikel\w*|\.)|cat(?:alog(?:ue)?|\.)|product|order|invoice|tracking|serial|lot|batch|patent|ref(?:erence)?"
    r"|réf|\w*(?:teile|bestell)\w*|replaces|zip|postal|postcode|siret|siren|abn|cnpj|nip|regon|kvk|duns"
    r"|version|build|(?<!caller )(?:[a-z]+_|\w*u)?id|timestamp|total|balance)"
)
_NUMBER = r"(?:[ .-]{0,2}(?:numbers?|nummer|no|nr|code|is|1[0-4]|8|a)\b){0,2}"
_PHONE = re.compile(
    rf"(?:{_PHONE_WORDS})"
    r"(?:(?P<directly>\w{0,7}\W{0,4}(?:(?:me|us|numbers?|no|nr|is|are|at|on)\W{1,4}){0,3})|[^\d.!?\n{}]{0,24})$"
)
_OTHER = re.compile(rf"{_OTHER_WORDS}{_NUMBER}[^\w,;]{{0,6}}$|[$€£¥] ?$")
_NEAR_OTHER = re.compile(rf"{_OTHER_WORDS}\b[^.!?\n]*$")
_PHONE_HEADING = re.compile(_PHONE_WORDS)
_PHONE_COLUMN = re.compile(r"\W*(?:t[eé]l\w*|phone|fax|mobile?)(?: n\w+)?\W*")
_OTHER_HEADING = re.compile(rf"{_OTHER_WORDS}\b")
_ABOUT_THINGS = re.compile(rf"{_OTHER_WORDS}\b|price|preis|prix|qty|quantity|[$€£¥]")
_FIGURE = re.compile(r"[|\t] *[-+]?[\d.,]+ *(?![^|\t])")
_ABOUT_PEOPLE = re.compile(rf"{_PHONE_WORDS}|@|kontakt|office|department|team|support|[ei]nquir|questions|help|line\b")
OPENING_HOURS = re.compile(r"[ ,(]{1,3}(?:mon?(?:day)?\.? ?(?:[-–]|to )|weekdays|24/7|toll.free|\d\d? ?am\b)", re.I)
"""After `Order: …`, they show that it is a line to call."""
LIST_GAP = re.compile(
    r"(?: ?\([^()\d\n]{1,16}\))?(?:[,;/、，] ?| / |,? (?:or|and|oder|und|ou|et|[oyeи&]|или) |\n[-*•] )\s?[(+]{0,2}"
)
"""What stands between two numbers of a list, which share its label."""


def label_of(before: str, cell: Cell | None) -> Label:
    """`before` is the text before the number, in lower case."""
    if before and _OTHER.search(before):
        return Label.OTHER
    phone = _PHONE.search(before) if before else None
    if phone and phone["directly"] is not None:
        return Label.PHONE
    if cell and len(cell.heading) <= 32 and not re.search(r"\d{3}", cell.heading):
        if _OTHER_HEADING.search(cell.heading):
            return Label.OTHER
        if _PHONE_COLUMN.fullmatch(cell.heading):
            return Label.PHONE
        if _PHONE_HEADING.search(cell.heading):
            return Label.NEAR_PHONE
    other = _NEAR_OTHER.search(before) if before else None
    if phone and not (other and other.start() > phone.start()):
        return Label.NEAR_PHONE
    surroundings = f"{cell.first_row[:120]}\n{cell.row[:120]}" if cell else before
    is_about_things = other or (cell and (len(_FIGURE.findall(cell.row)) >= 2 or _ABOUT_THINGS.search(surroundings)))
    return Label.NEAR_OTHER if is_about_things and not _ABOUT_PEOPLE.search(surroundings) else Label.NONE

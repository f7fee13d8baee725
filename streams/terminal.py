"""Makes a record's text safe to show."""

import re

_INVISIBLE = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0d\uffa0\U000e0100-\U000e01ef]"
    r"|(?<=[\x00-\x7f\ufe0e\ufe0f])[\ufe0e\ufe0f]"
)
"""Fillers and variation selectors, which Python calls printable. The one that styles an emoji is let be."""


def printable(text: str, keep: str = "") -> str:
    """Spell out each character that could steer a terminal, reorder a line or hide in it, but for those in `keep`."""
    if not text.isascii():
        text = _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], text)
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() or each in keep else ascii(each)[1:-1] for each in text)

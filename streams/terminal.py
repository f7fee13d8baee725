"""Makes a record's text safe to show."""


def printable(text: str, keep: str = "") -> str:
    """Spell out each character that could steer a terminal, reorder a line or hide in it, but for those in `keep`."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() or each in keep else ascii(each)[1:-1] for each in text)

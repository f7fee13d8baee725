"""TypeSafe's multipart form: the JSON in a part named `request`, and an image in each other part."""

from collections.abc import Mapping
from typing import NamedTuple

from python_multipart.multipart import MultipartParser, parse_options_header

from model_runtime.image_forms import MAX_IMAGES, TOO_MANY_IMAGES
from tamis.requests import ApiError


class Body(NamedTuple):
    json: bytes
    attachments: Mapping[str, bytes] = {}
    """The other parts of a multipart body, by name."""

    @property
    def size(self) -> int:
        return len(self.json) + sum(map(len, self.attachments.values()))


def split_form(form: bytes, boundary: bytes) -> Body:
    """Without a part named `request`, the first is the JSON."""
    reader = _PartReader()
    try:
        MultipartParser(
            boundary,
            {
                "on_part_begin": reader.begin_part,
                "on_header_field": reader.add_to_header,
                "on_header_value": reader.add_to_header,
                "on_header_end": reader.end_header,
                "on_part_data": reader.add_to_part,
                "on_part_end": reader.end_part,
            },
        ).write(form)
    except ValueError:
        reader.whole = False
    if not reader.whole:
        raise ApiError("the multipart body is malformed or cut short")
    parts = reader.parts
    return Body(parts.pop("request" if "request" in parts else next(iter(parts))), parts)


class _PartReader:
    """Collects what the parser's callbacks give, piece by piece."""

    def __init__(self) -> None:
        self.parts: dict[str, bytes] = {}
        self.whole = False
        self._name = ""
        self._header: list[bytes] = []
        self._content: list[bytes] = []

    def begin_part(self) -> None:
        if len(self.parts) > MAX_IMAGES:
            raise ApiError(TOO_MANY_IMAGES)
        self.whole, self._name, self._content = False, "", []

    def add_to_header(self, data: bytes, start: int, end: int) -> None:
        self._header.append(data[start:end])

    def end_header(self) -> None:
        field, value = self._header[0], b"".join(self._header[1:])  # The body is parsed in one piece.
        if field.lower() == b"content-disposition":
            self._name = parse_options_header(value)[1].get(b"name", b"").decode(errors="replace")
        self._header = []

    def add_to_part(self, data: bytes, start: int, end: int) -> None:
        self._content.append(data[start:end])

    def end_part(self) -> None:
        if self._name in self.parts:
            raise ApiError("two parts of the multipart body have the same name")
        self.parts[self._name] = b"".join(self._content)
        self.whole = True

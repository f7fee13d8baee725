"""The body of a webhook request: plain JSON, or a Slack message."""

import html
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from policies.masking.text import mask_id
from rules.delivery.rows import Row, defanged, one_line, shortened
from rules.engine.findings import Record

JSON_CHARACTERS = 4096
"""The longest text in a JSON body, so that padding a command cannot make its finding too large to deliver."""
_SLACK_CHARACTERS = 3000
"""Slack refuses a message with a longer text in a block."""


class Fold(NamedTuple):
    """A record and its repeats."""

    record: Record
    row: Row
    ids: list[str]


def json_body(folds: Sequence[Fold]) -> Record:
    records = [_deliverable(fold.record) | {"count": len(fold.ids), "ids": fold.ids} for fold in folds]
    return {"schema": 1, "records": records}


def _deliverable(value: Any, name: str = "") -> Any:
    """A record keeps its ids and paths whole, for joins. Here they leave the machine, so they are masked too."""
    if isinstance(value, dict):
        return {key: _deliverable(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_deliverable(item, name) for item in value]
    if isinstance(value, str):
        return shortened(value if name.startswith("observed_") else mask_id(value), JSON_CHARACTERS)
    return value


def slack_body(folds: Sequence[Fold]) -> Record:
    """The log's text goes only in `plain_text` objects, where Slack formats nothing and mentions nobody."""
    blocks: list[Record] = []
    for fold in folds:
        row = fold.row
        lines = [_heading(fold), one_line(row.action, 800)]
        facts = [row.rule, row.agent, row.user, row.host, row.session, row.place, row.timestamp, row.id]
        context = " · ".join(one_line(fact, 200) for fact in facts if fact and fact != "unknown")
        blocks.append({"type": "section", "text": _plain_text("\n".join(filter(None, lines)))})
        blocks.append({"type": "context", "elements": [_plain_text(context)]})
    notification = f"Tamis: {folds[0].row.title}" + (f", and {len(folds) - 1} more" if len(folds) > 1 else "")
    unformatted = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    return {"text": _escaped(notification), "blocks": blocks, **unformatted}


def _heading(fold: Fold) -> str:
    heading = one_line(fold.row.headline, 300)
    if fold.row.severity:
        heading = f"{fold.row.severity.upper()}: {heading}"
    return f"{heading} ({len(fold.ids):,} times)" if len(fold.ids) > 1 else heading


def _plain_text(text: str) -> Record:
    return {"type": "plain_text", "text": _escaped(text), "emoji": False}


def _escaped(text: str) -> str:
    """`&`, `<` and `>` are Slack's control characters. It is the escaped text that has to fit."""
    while len(escaped := html.escape(defanged(text), quote=False)) > _SLACK_CHARACTERS:
        text = shortened(text, len(text) * 3 // 4)
    return escaped


class Format(NamedTuple):
    body: Callable[[Sequence[Fold]], Record]
    max_folds: int
    pause_seconds: float
    """Between two requests."""


# Slack takes one message a second, of at most 50 blocks.
FORMATS = {"json": Format(json_body, 100, 0), "slack": Format(slack_body, 20, 1)}

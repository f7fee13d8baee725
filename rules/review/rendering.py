"""Turns views into pages, and into text for a terminal. Every value passes through `visible`."""

from datetime import date
from math import ceil
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup

from rules.review.views import View, diff, visible

_MAX_BARS = 14
_PAST = {
    "approve": "Approved",
    "approve_failed": "Failed to approve",
    "reject": "Rejected",
    "rollback": "Rolled back",
    "rollback_failed": "Failed to roll back",
    "reopen": "Reopened",
    "replay": "Replayed",
    "edit": "Edited",
    "relabel": "Labelled",
    "overrule": "Overruled a gate",
    "prune": "Pruned",
    "add_account": "Added the account",
    "renew_account": "Renewed the account",
    "remove_account": "Removed the account",
}


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


def _bars(days: dict[str, dict[str, int]]) -> list[View]:
    """Every day from the first to the last, several to a bar if there are many. Events with no date come last."""
    dated = [(_ordinal(day), counts) for day, counts in days.items()]
    first, last = (pick(filter(None, dict(dated)), default=0) for pick in (min, max))
    size = ceil((last - first + 1) / _MAX_BARS)
    spans = [(start, min(start + size - 1, last)) for start in range(first, last + 1, size) if start]
    return [
        {name: date.fromordinal(day).isoformat() if day else "" for name, day in [("first", start), ("last", end)]}
        | {side: sum(counts[side] for day, counts in dated if start <= day <= end) for side in ("before", "after")}
        for start, end in spans + [(0, 0)] * (0 in dict(dated))
    ]


def _ordinal(day: str) -> int:
    try:
        return date.fromisoformat(day).toordinal()
    except ValueError:
        return 0


def _prose(text: str) -> Markup:
    """A summary quotes words between backticks. If one of them holds a backtick, the pairs cannot be trusted."""
    parts = visible(text).split("`")
    if len(parts) % 2 == 0:
        return Markup.escape(visible(text))
    return Markup().join(Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in enumerate(parts))


def _opinion(example: View) -> str:
    label, probability = example["label"], example["probability"]
    if label is not None:
        return "Labelled: needs review" if label else "Labelled: routine"
    return "Not judged" if probability is None else "Model only"


_TEMPLATES = Environment(
    loader=PackageLoader("rules.review"),
    autoescape=select_autoescape(),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: visible(value) if type(value) is str else value,
)
_TEMPLATES.globals |= {
    "diff": diff,
    "preview_titles": {
        "will_stop_alerting": "Will stop alerting",
        "will_start_alerting": "Will start alerting",
        "still_alerts": "Still alerts",
    },
}
_TEMPLATES.filters |= {
    "bars": _bars,
    "count": "{:,}".format,
    "percent": "{:.0%}".format,
    "prose": _prose,
    "opinion": _opinion,
    "past": lambda action: _PAST.get(action, action.replace("_", " ").capitalize()),
    "words": lambda name: name.replace("_", " "),
    "moment": lambda stamp: stamp[:16].replace("T", " "),
    "quoted": lambda text: text.replace("\n", "\n      | "),  # No line of a log can pass for one of ours.
}

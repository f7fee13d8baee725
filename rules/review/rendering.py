"""Turns views into pages, and into text for a terminal. Every value passes through `visible`."""

from math import ceil
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup

from rules.review.views import View, visible

_MAX_BARS = 14


class Bar(NamedTuple):
    first: str
    last: str
    before: int
    after: int


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


def _bars(days: dict[str, dict[str, int]]) -> list[Bar]:
    """Neighbouring days share a bar if there are many. Events with no date come last."""
    dates = sorted(filter(None, days))
    size = ceil(len(dates) / _MAX_BARS) or 1
    groups = [dates[at : at + size] for at in range(0, len(dates), size)] + [[""]] * ("" in days)
    return [
        Bar(group[0], group[-1], *(sum(days[day][side] for day in group) for side in ("before", "after")))
        for group in groups
    ]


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
_TEMPLATES.filters |= {
    "bars": _bars,
    "count": "{:,}".format,
    "percent": "{:.0%}".format,
    "prose": _prose,
    "opinion": _opinion,
    "words": lambda name: name.replace("_", " "),
    "moment": lambda stamp: stamp[:16].replace("T", " "),
    "quoted": lambda text: text.replace("\n", "\n      | "),  # No line of a log can pass for one of ours.
}

"""The frame of every HTML report: one file, with no script and nothing to load."""

from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from policies.conditions import Stored
from streams.files.inputs import AnyPath
from streams.files.writers import open_output

_TEMPLATES = Environment(
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["count"] = "{:,}".format
_TEMPLATES.filters["percent"] = "{:.1%}".format
_TEMPLATES.filters["zip"] = zip


def write_report(path: AnyPath, template: str, package: str = __name__, /, **values: Any) -> None:
    """Render a template that extends `frame.html`, from the `templates` folder of `package`.

    The macros in `charts.html` draw `policies.report.tallies`.
    """
    templates = _TEMPLATES.overlay(loader=ChoiceLoader([PackageLoader(package), PackageLoader(__name__)]))
    with open_output(path, None) as output:
        output.file.write(templates.get_template(template).render(values).encode())


def answer_summary(answer: Stored) -> str:
    if answer["type"] != "choice":
        return f"{answer[answer['type']]:.2f}"
    best = sorted(answer["probabilities"].items(), key=lambda option: -option[1])[:3]
    return ", ".join(f"{option} {p:.2f}" for index, (option, p) in enumerate(best) if not index or p >= 0.05)

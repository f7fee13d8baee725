"""Examples from records and their labels or stored verdicts, with the states that the policy's commands would show."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import orjson

from model_runtime.protocol import Request
from policies.images.finding import PLACEHOLDER, take_images
from policies.images.showing import show
from policies.images.statuses import READ, Shown
from policies.judging import fit_state
from policies.pages.screenshots import show_screenshot
from policies.pages.state import page_states
from policies.policy import Policy
from streams.messages import BadRecord
from streams.pages.extract import Extractor, extract
from streams.pages.records import Page
from tamis.notices import Say
from tamis.training.decider.examples import Example
from tamis.training.decider.settings import TrainSettings
from tamis.training.students.records import Collector, shown_fields


class Windows(NamedTuple):
    states: Sequence[Any]
    images: Shown | None


def read_record_examples(inputs: Sequence[str], policy: Policy, settings: TrainSettings, say: Say) -> list[Example]:
    """Each is a record's first window. A safety label speaks of the whole record, so it needs one that fits."""
    collector = Collector.of(policy, settings, settings.page_format(), settings.verdicts)
    labelled = collector.labelled(collector.read(inputs), keep_unlabelled=bool(settings.teacher))
    if policy.records == "pages":
        view = partial(_page_windows, policy, settings.extractor)
    else:
        view = partial(_record_windows, policy)
    examples = []
    for identity, targets, (states, images) in collector.viewed(labelled, view):
        if len(states) > 1 and targets.keys() & set(policy.safety):
            collector.skip("the safety labels of a record that takes several windows", identity.place)
            targets = {name: target for name, target in targets.items() if name not in policy.safety}
        if targets or settings.teacher:
            questions: dict[str, Any] = policy.questions
            urls = tuple(images.urls) if images else ()
            request = Request.model_construct(state=states[0], questions=questions, images=urls)
            examples.append(Example(request, targets, {}, identity.group, identity.place))
    collector.book.check_fields()
    for line in collector.left_out():
        say(line)
    return examples


def _page_windows(policy: Policy, extractor: Extractor, page: Page) -> Windows:
    screenshot = None if page.screenshot is None else show_screenshot(page, READ)
    return Windows(page_states(page, extract(page, extractor), policy), screenshot)


def _record_windows(policy: Policy, record: dict[str, Any]) -> Windows:
    state = shown_fields(policy, record)
    try:
        text, images = take_images(orjson.dumps(state).decode())
    except orjson.JSONEncodeError:
        raise BadRecord("broken JSON: half of a surrogate pair, a number over 64 bits, or too deep") from None
    if policy.records == "agent-actions" and PLACEHOLDER in text:
        raise BadRecord("the event holds an image: write it as a request with images and targets")
    shown = show(images, READ) if images else None
    if shown and shown.status != READ:
        raise BadRecord(f"the record's images cannot be shown in full ({shown.status})")
    states, _ = fit_state(orjson.loads(text) if images else state, policy)
    return Windows(states, shown)

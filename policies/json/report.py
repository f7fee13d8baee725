"""The HTML report of a policy over JSON records or image files."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import orjson

from model_runtime.images import ImageError
from policies.close_calls import runner_up
from policies.conditions import usable
from policies.images.strips import decode_top, jpeg_url
from policies.json.image_files import ImageFile, read_image_file
from policies.kinds import REVIEW
from policies.policy import Policy
from policies.report import answer_summary, write_report
from policies.report.tallies import Breakdown, Lowest
from streams.files.folders import InputFile
from streams.files.inputs import AnyPath
from streams.messages import place

EXAMPLES = 200
THUMBNAIL_SIZE = 640, 480

Result = dict[str, Any]


class RecordReport:
    """Fed with every result of a run, in order. `image_files` are the run's inputs, if those are images."""

    def __init__(self, policy: Policy, image_files: Sequence[InputFile] = ()) -> None:
        self._policy, self._image_files = policy, image_files
        self._actions: Counter[str] = Counter()
        self._models: dict[str, None] = {}
        self._reasons = Breakdown()
        self._choices: dict[str, Breakdown] = defaultdict(Breakdown)
        self._examples: dict[str, Lowest[tuple[int, Result]]] = defaultdict(lambda: Lowest(EXAMPLES))

    def add(self, result_json: bytes) -> None:
        result, position = orjson.loads(result_json), self._actions.total()
        action, margin = result["action"], result.get("margin")
        self._actions[action] += 1
        self._examples[action].add(margin or 0, lambda: (position, result))
        for reason in result["reasons"]:
            self._reasons.add(reason[:120], action)
        if action != "error":
            self._models[result["model"]] = None
            for name, answer in result["answers"].items():
                if answer["type"] == "choice":
                    self._choices[name].add(answer["choice"], action)

    def write(self, path: AnyPath, skipped: Counter[str]) -> None:
        colours = self._colours()
        counts = {"reason": self._reasons, **self._choices}
        write_report(
            path,
            "records.html",
            noun="image" if self._image_files else "record",
            policy=self._policy.id,
            models=list(self._models),
            colours=colours,
            actions=self._actions,
            skipped=skipped,
            counts={name: breakdown.rows(12) for name, breakdown in counts.items()},
            examples={
                action: [self._example(position, result) for position, result in self._examples[action].items()]
                for action in colours
            },
        )

    def _colours(self) -> dict[str, str]:
        """The actions that were given, in the order of the policy's rules."""
        fixed = {self._policy.clean_action: "green", REVIEW: "amber", "error": "grey"}
        others = cycle(["red", "violet", "blue"])
        ordered = dict.fromkeys([*(rule.action for rule in self._policy.rules.values()), REVIEW, *fixed])
        return {action: fixed.get(action) or next(others) for action in ordered if self._actions[action]}

    def _example(self, position: int, result: Result) -> dict[str, Any]:
        answers, nearly = result.get("answers", {}), None
        if result.get("margin") is not None:
            nearly = runner_up(self._policy, answers, result["facts"], result["gaps"], None)
        return {
            "name": result["id"] or place(result["source"]),
            "reasons": result["reasons"],
            "answers": {name: answer_summary(answer) for name, answer in answers.items() if usable(answer)},
            "nearly": nearly,
            "thumbnail": _thumbnail(self._image_files[position]) if self._image_files and answers else None,
        }


def _thumbnail(file: InputFile) -> str | None:
    """A verdict holds no pixels, so the file is read again. None if it has gone or changed for the worse."""
    try:
        stored = read_image_file(file)
        if not isinstance(stored, ImageFile):
            return None
        image, _ = decode_top(stored.value, 1)
    except (OSError, ImageError):
        return None
    image = image.crop((0, 0, image.width, min(image.height, 2 * image.width)))
    image.thumbnail(THUMBNAIL_SIZE)
    return jpeg_url(image, quality=70)

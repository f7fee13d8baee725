"""Reads stored verdicts of any kind of record, from JSON Lines or Parquet, in files or in folders of shards.

It uses msgspec, which can leave a field undecoded: with orjson, `tamis redecide` took 1.7 times as long. The rest of
Tamis keeps orjson, since event ids are digests of its output, and msgspec writes large numbers differently.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, TypedDict

import msgspec

from policies.conditions import Fact, Stored
from policies.loading import BUILTIN, load_policy
from policies.policy import Policy
from streams.files.inputs import open_input
from streams.files.lines import parse_object, read_lines
from streams.files.locations import STDIN, AnyPath, is_url, location, path_text
from streams.files.shards import list_result_files
from streams.messages import BadRecord, DeadLetter, Message, Source, place
from streams.terminal import printable

MAX_VERDICT_BYTES = 64 << 20
MAX_LEADING_DEAD_LETTERS = 1_000
SCHEMA = 1


class StoredVerdict(msgspec.Struct, gc=False):
    """The fields that an action comes from. A dead letter has only the first four."""

    action: str
    reasons: list[str]
    schema: float
    id: str | int | None = None
    answers: dict[str, dict[str, Any]] | None = None
    facts: dict[str, Fact] | None = None
    gaps: list[str] | None = None
    asked: dict[str, str] | None = None
    located: str | None = None
    model: str | None = None
    policy: str | None = None
    url: str | None = None


FIELDS = StoredVerdict.__struct_fields__
Fields = dict[str, msgspec.Raw]
"""Each field's JSON. A page's text, which is most of a verdict, is never decoded."""

_split = msgspec.json.Decoder(Fields).decode
encode = msgspec.json.Encoder().encode


def stored_verdicts(inputs: Sequence[AnyPath]) -> Iterator[Message | DeadLetter]:
    """Each verdict of these files, globs and folders, as JSON. A missing one is reported before any is read."""
    return (message for path in list_result_files(inputs) for message in read_messages(path))


def is_pipe(path: str) -> bool:
    """It can be read only once."""
    return path == STDIN or not (is_url(path) or Path(location(path)).is_file())


def is_parquet(path: str) -> bool:
    if is_pipe(path):
        return False
    with open_input(path) as file:
        return file.raw.read(4) == b"PAR1"  # Not through the buffer, which would fetch megabytes.


def open_verdicts(inputs: Sequence[AnyPath], policy: Path | None) -> tuple[Policy, Iterator[Message | DeadLetter]]:
    """The policy, or else the built-in one that the first verdict names, and the verdicts of all the files."""
    messages = stored_verdicts(inputs)
    if policy:
        return load_policy(policy), messages
    head, parse, cause = [], Parser(), ""
    for message in messages:
        head.append(message)
        try:
            if name := parse(message)[0].policy:
                stem = name.partition("@")[0]
                earlier = [path for path in BUILTIN.glob("earlier/*.yaml") if path.stem.rpartition("-")[0] == stem]
                current = [path for path in BUILTIN.glob("*.yaml") if path.stem == stem]
                # An edited copy keeps the name, and the built-in one would undo its edits.
                for found in map(load_policy, [*current, *earlier]):
                    if found.id == name:
                        return found, chain(head, messages)
                raise ValueError(printable(f"the verdicts are of {name[:60]}, not of a built-in policy: give --policy"))
        except BadRecord as problem:
            cause = cause or f" ({place(message.source)}: {problem})"
        if len(head) == MAX_LEADING_DEAD_LETTERS:
            break
    raise ValueError(f"found no verdict that names its policy{cause}: check the input, or give --policy")


def read_messages(path: str, fields: Collection[str] | None = None) -> Iterator[Message | DeadLetter]:
    """Each verdict of one file as JSON, however it is stored. Fields that are not in `fields` may be left out."""
    if not is_parquet(path):
        yield from read_lines(path, MAX_VERDICT_BYTES)
        return
    from tamis.evaluation.columns import read_rows  # pyarrow is slow to import.

    for number, row in enumerate(read_rows(path, fields), 1):
        yield Message(encode(row), {"path": path_text(path), "record": number})


class Parser:
    """Of the answers, it keeps those to `questions` and decodes those to `wanted`: their floats are half the work."""

    def __init__(self, questions: Collection[str] = (), wanted: Collection[str] = ()) -> None:
        kinds = {name: dict[str, Any] if name in wanted else msgspec.Raw for name in questions}
        answers: Any = TypedDict("answers", kinds, total=False)  # type: ignore[misc]
        verdict = msgspec.defstruct("Verdict", [("answers", answers | None, None)], bases=(StoredVerdict,))
        self._decode: Callable[[bytes], Any] = msgspec.json.Decoder(verdict).decode

    def __call__(self, message: Message | DeadLetter) -> tuple[StoredVerdict, Fields]:
        """Raises BadRecord for a line that is no verdict, and ValueError for one from a newer Tamis."""
        if isinstance(message, DeadLetter):
            raise BadRecord(message.reasons[0])
        try:
            fields = _split(message.value)
        except (ValueError, RecursionError):
            parse_object(message.value)  # It names the cause.
            raise BadRecord("broken JSON: it holds NaN, an infinity or half of a surrogate pair") from None
        try:
            verdict = self._decode(encode({name: fields[name] for name in FIELDS if name in fields}))
        except (ValueError, RecursionError):
            check_schema(parse_object(message.value).get("schema"), message.source)
            raise not_a_verdict(fields.keys()) from None
        return checked(verdict, message.source), fields


def checked(verdict: StoredVerdict, source: Source) -> StoredVerdict:
    check_schema(verdict.schema, source)
    if verdict.action != "error" and None in (verdict.answers, verdict.facts, verdict.gaps, verdict.asked):
        raise not_a_verdict([name for name in FIELDS if getattr(verdict, name) is not None])
    return verdict


def check_schema(version: object, source: Source) -> None:
    if isinstance(version, int | float) and version > SCHEMA:
        raise ValueError(f"{place(source)}: this Tamis reads verdicts of schema {SCHEMA}, not {version:g}: upgrade it")


def not_a_verdict(present: Collection[str]) -> BadRecord:
    lacking = [
        name for name in ("schema", "action", "reasons", "answers", "facts", "gaps", "asked") if name not in present
    ]
    return BadRecord(
        f"not a verdict: it lacks {', '.join(lacking)}" if lacking else "a field of the verdict has the wrong type"
    )


def distribution(answer: Stored) -> dict[str, float]:
    """The probability of each option, whatever the question's type."""
    if answer["type"] == "noul":
        return {"false": 1 - answer["noul"], "true": answer["noul"]}
    return answer["probabilities"]

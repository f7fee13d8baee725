"""Image files as records: a policy's questions are asked of each picture."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from model_runtime.image_forms import MAX_IMAGES
from model_runtime.images import ImageError
from model_runtime.protocol import Model
from policies.images.finding import PLACEHOLDER
from policies.images.statuses import CROPPED, READ, Shown
from policies.images.strips import cut_into_strips
from policies.json.records import JsonVerdict
from policies.judging import Judge, Subject
from policies.masking.text import mask_id
from policies.policy import Policy
from streams.files.folders import InputFile
from streams.files.inputs import OnRead, open_input, path_text
from streams.messages import DeadLetter, Result

MAX_FILE_BYTES = 64 << 20
"""More than a request may hold, since only the top of a long page is sent."""
FIELD = "image"
_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".webp", ".bmp")
_UNREAD_SUFFIXES = (".gif", ".tif", ".tiff", ".heic", ".heif", ".avif", ".svg")
"""Each of these gets a dead letter, so that a folder's result accounts for all of its pictures."""
_SIGNATURE = re.compile(rb"\x89PNG|\xff\xd8\xff|RIFF....WEBP|GIF8[79]a", re.DOTALL)


class ImageFile(NamedTuple):
    path: str
    value: bytes
    """The file's content, under the name by which a batch is sized."""


def is_image_file(file: InputFile) -> bool:
    """By its name or else by its first bytes. A pipe is never looked into."""
    if PurePosixPath(path_text(file).lower()).suffix in (*_SUFFIXES, *_UNREAD_SUFFIXES):
        return True
    if file.size:
        with suppress(OSError), open_input(file) as stored:
            return bool(_SIGNATURE.match(stored.read(12)))
    return False


def read_image_file(file: InputFile, on_read: OnRead | None = None) -> ImageFile | DeadLetter:
    """A fault of the disk or the network raises OSError."""
    path = mask_id(path_text(file))
    too_large = _dead_letter(path, f"the file is over the limit of {MAX_FILE_BYTES:,} bytes")
    if (file.size or 0) > MAX_FILE_BYTES:
        return too_large
    try:
        with open_input(file, on_read) as stored:
            content = stored.read(file.size or MAX_FILE_BYTES + 1)
    except PermissionError:
        return _dead_letter(path, "the file cannot be read: permission denied")
    return too_large if len(content) > MAX_FILE_BYTES else ImageFile(path, content)


class ImageHandler:
    """The model is not told a file's name, which often gives the answer away."""

    def __init__(self, policy: Policy, model: Model) -> None:
        if lacking := [name for name in policy.fields if name != FIELD]:
            raise ValueError(f"{policy.name} shows the model the field {lacking[0]}, which an image file does not have")
        if not model.reads_images:
            raise ValueError(f"{model.name} cannot see images: choose Decider with --model, here or hosted")
        self._judge = Judge(policy, model, JsonVerdict)

    def __call__(self, files: Sequence[ImageFile]) -> list[Result]:
        items = [_subject(file) for file in files]
        subjects = [item for item in items if isinstance(item, Subject)]
        urls = [subject.images.urls if subject.images else [] for subject in subjects]
        answers = iter(self._judge.asker.ask([subject.states for subject in subjects], urls))
        results = []
        for item in items:
            if isinstance(item, DeadLetter):
                results.append(item.result())
            elif refusal := (answered := next(answers)).image_refusal:  # There is no text to judge in its place.
                results.append(_dead_letter(item.id, f"the model refused it: {refusal.message}").result())
            else:
                results.append(self._judge.verdict(item, answered).result())
        return results


def _subject(file: ImageFile) -> Subject | DeadLetter:
    try:
        urls, is_whole = cut_into_strips(file.value, MAX_IMAGES)
    except ImageError as error:
        return _dead_letter(file.path, str(error))
    state = {FIELD: PLACEHOLDER if len(urls) == 1 else "The images are overlapping strips of one, from the top down."}
    shown = Shown(urls, READ if is_whole else CROPPED)
    return Subject(file.path, [state], {"path": file.path, "offset": 0}, extra={"shown": [FIELD]}, images=shown)


def _dead_letter(path: str, reason: str) -> DeadLetter:
    return DeadLetter(id=path, reasons=[reason], source={"path": path, "offset": 0})

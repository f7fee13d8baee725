"""The language of a text, and how sure the guess is."""

import errno
import re
import tempfile
from functools import cache
from lzma import LZMAError
from typing import NamedTuple

from py3langid.langid import MODEL_FILE, LanguageIdentifier

SAMPLE_CHARS = 600
MIN_BYTES = 20
SURE = 0.9
UNPACKED_MB = 70
# Nigerian Pidgin shares most of its words with English, and wins on English lists of names, dates and labels.
PIDGIN_WORD = re.compile(r"\b(?:dey|wey|wetin|abeg|pipo|dis|dem|una|sabi|comot|wahala|goment|kontri|tok)\b")


class Guess(NamedTuple):
    language: str | None = None
    confidence: float | None = None


def guess_language(text: str) -> Guess:
    """From the middle, since pages open and close with boilerplate. A few words say too little."""
    sample = _sample(text, 0.5)
    if len(sample.encode()) < MIN_BYTES:
        return Guess()
    language, confidence = _classify(sample)
    if (confidence < SURE or language == "zxx") and len(text) > SAMPLE_CHARS:  # The middle may be a table or a list.
        whole = len(text) <= 3 * SAMPLE_CHARS
        language, confidence = _classify(text if whole else "\n".join([_sample(text, 0), sample, _sample(text, 0.8)]))
    return Guess(language, round(confidence, 3))


def _sample(text: str, place: float) -> str:
    start = max(0, int(len(text) * place) - SAMPLE_CHARS // 2)
    return text[start : start + SAMPLE_CHARS]


def _classify(sample: str) -> tuple[str, float]:
    probabilities = dict(_identifier().rank(sample))
    if not PIDGIN_WORD.search(sample):
        probabilities["en"] += probabilities.pop("pcm", 0)
    language = max(probabilities, key=probabilities.__getitem__)
    return language, probabilities[language]


@cache
def _identifier() -> LanguageIdentifier:
    """Raises OSError, so that a failure is taken for the machine's and never for a page's."""
    folder = tempfile.gettempdir()
    try:
        return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    except (EOFError, FileNotFoundError, LZMAError, ValueError) as error:
        raise OSError(errno.EIO, f"the language model cannot be loaded ({error}): reinstall py3langid") from None
    except OSError as error:
        problem = f"the language model cannot be unpacked in {folder}: {error.strerror}"
        raise OSError(error.errno, f"{problem}. It needs {UNPACKED_MB} MB there: make room, or set TMPDIR") from None

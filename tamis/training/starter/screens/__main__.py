"""Train the starter's screens: python -m tamis.training.starter.screens PAGES.jsonl SOURCES STUDENT NETWORKS.

PAGES.jsonl   The pages of labels.tsv, as for the heads.
SOURCES       A folder with a clone of each repository that the card names, and Presidio's texts as pii.jsonl.
STUDENT       The student that gets the screens.
NETWORKS      A file for the trained skimmer and tagger. If it is there already, only the scales are fitted.
"""

import random
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from model_runtime.student.encoder import Granite
from model_runtime.student.evidence import Evidence
from model_runtime.student.folder import attach_screens
from model_runtime.student.passages import SPANS, Skimmer, Tagger, token_ids
from model_runtime.student.screens import Screen, Settings, pack, weights_under
from policies.loading import policy_for
from tamis.training.starter.screens import texts
from tamis.training.starter.screens.examples import Ordinary
from tamis.training.starter.screens.pages import POLICY, RealPage, labelled_pages, ttp_pages
from tamis.training.starter.screens.scales import harm_scales, passage_scale, screened_texts

QUESTIONS = POLICY.questions
INJECTION = Screen(question=QUESTIONS["injection"], scale="injection")
PERSONAL_DATA = Screen(question=QUESTIONS["personal_data"], scale="personal_data", skipped=("url", "hidden_text"))
HARM = Screen(question=QUESTIONS["harm"], scale="harm", skipped=("url",))
SCREENS = [
    INJECTION,
    PERSONAL_DATA,
    HARM,
    Screen(question=policy_for("agent-actions").questions["injection"], scale="injection", only="result"),
    Screen(question=QUESTIONS["topic"], scale="adult", skipped=("url", "hidden_text"), raises="adult"),
    Screen(question=QUESTIONS["audience"], scale="adult", skipped=("url", "hidden_text"), raises="adults_only"),
]
CARD = Path(__file__).with_name("card.md")


def train_networks(encoder: Granite, pages: Sequence[RealPage], sources: Path) -> dict[str, np.ndarray]:
    from tamis.training.starter.screens.lessons import Lessons  # Only this step needs torch.

    ordinary = [Ordinary(page.language, token_ids(encoder, "\n".join(screened_texts(HARM, page)))) for page in pages]
    lessons = Lessons(encoder, ordinary, sources)
    skimmer = lessons.skimmer()
    networks = {"skimmer": skimmer, "tagger": lessons.tagger(skimmer)}
    return {
        f"{network}/{name}": weight.astype(np.float16)
        for network, weights in networks.items()
        for name, weight in weights.items()
    }


def main(pages_path: Path, sources: Path, student: Path, networks_path: Path) -> None:
    encoder, rng = Granite(), random.Random(0)
    pages = list(labelled_pages(pages_path))
    for_networks = [page for page in pages if not page.sets_scales]
    for_scales = [page for page in pages if page.sets_scales]
    if not networks_path.exists():
        save_file(train_networks(encoder, for_networks, sources), networks_path)
    networks = load_file(networks_path)

    skimmer = Skimmer(encoder, weights_under("skimmer/", networks))
    evidence = partial(Evidence, skimmer, Tagger(encoder, weights_under("tagger/", networks)))
    injections = [texts.injection(*row, 1, rng) for row in texts.written("injections", held_out=True) * 2]
    injections += [texts.injection(*row, 0, rng) for row in texts.written("not_injections", held_out=True) * 2]
    private = [texts.filled(*row, 1, rng) for row in texts.written("private", held_out=True) * 4]
    private += [texts.filled(*row, 0, rng) for row in texts.written("not_private", held_out=True) * 2]
    fitted = [
        passage_scale(INJECTION, evidence, for_scales, injections),
        passage_scale(PERSONAL_DATA, evidence, for_scales, private),
        harm_scales(HARM, evidence, list(ttp_pages(sources)), pages, list(texts.havoc_texts(sources))),
    ]
    scales = {f"scale/{name}": weights for part in fitted for name, weights in part.weights.items()}
    locate = POLICY.locate.questions if POLICY.locate else {}
    settings = Settings(screens=SCREENS, locates={locate[tag].instructions or tag: tag for tag in SPANS})
    figures = "\n".join(part.card for part in fitted)
    card = CARD.read_text("utf-8").replace("{figures}", figures).splitlines()
    attach_screens(student, pack(settings, networks | scales), card)
    print(figures)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

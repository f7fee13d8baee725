"""Makes a small Decider from SmolLM2-135M-Instruct, and measures it on held-out data.

python -m benchmarks.small_decider HAVOC.tsv PII.jsonl --pages PAGES.jsonl.gz -o FOLDER [--only RUN ...]

HAVOC is data/HAVOC/havoc.tsv of themendu/TowardsSaferPretraining. PII has the texts of microsoft/presidio-research's
synthetic set, and PAGES has labelled pages. All that is finished stays in FOLDER, so the same command goes on after a
kill. Two processes can share FOLDER if each has its own runs, or share one run under torchrun.
"""

import argparse
import json
import logging
from functools import partial
from pathlib import Path

import torch

import tamis
from benchmarks.small_decider import scoring
from benchmarks.small_decider.examples import write_examples
from benchmarks.small_decider.runs import BASE, CARD, COMPARED_PASSAGES, DEVELOPMENT, RUNS, SHARED, SHORT_RUN_EXAMPLES
from model_runtime.hub import find_model
from streams.files.writers import write_whole
from tamis.training.decider.conversion import convert
from tamis.training.devices import Placement

CREDITS = Path(__file__).with_name("credits.md")
ON_CPU = Placement(torch.device("cpu"), getattr(torch, SHARED["dtype"]))


def build(folder, write):
    """The folder appears whole or not at all."""
    if not folder.exists():
        unfinished = folder.with_suffix(".unfinished")
        unfinished.mkdir(parents=True, exist_ok=True)
        write(unfinished)
        unfinished.rename(folder)


def train(folder, name):
    run = RUNS[name]

    def first_examples(split, counts):
        path = folder / "taken" / f"{name}.{split}.jsonl"
        with write_whole(path) as unfinished, unfinished.open("w") as file:
            for task, count in counts.items():
                file.writelines((folder / "data" / f"{task}.{split}.jsonl").read_text().splitlines(True)[:count])
        return path

    development, card = DEVELOPMENT, CARD
    if name not in ("decisions", "main"):
        development = card = {"harm": SHORT_RUN_EXAMPLES}
    settings = SHARED | run.settings
    settings |= {key: folder / settings[key] for key in ("model", "teacher") if settings.get(key) in RUNS}
    return tamis.train_decider(
        first_examples("training", run.training),
        output=folder / name,
        development=[first_examples("development", {task: development[task] for task in run.training})],
        evaluation=[first_examples("held_out", {task: card[task] for task in run.training})],
        credits=CREDITS,
        **settings,
    )


def score(folder, name):
    model, passages = folder / name, folder / "data/harm.held_out.jsonl"
    measures = {"harm": partial(scoring.harm_scores, model, passages, COMPARED_PASSAGES)}
    if name == "main":
        measures = {
            "harm": partial(scoring.harm_scores, model, passages),
            "locate": partial(scoring.span_counts, model, folder / "data/pii.held_out.jsonl"),
            "policy_harm": partial(
                scoring.harm_scores, model, folder / "data/policy_harm.held_out.jsonl", COMPARED_PASSAGES
            ),
        }
    if name == "decisions":  # The main model has the same ones.
        measures = {}
    if name == "cached":
        measures["seconds"] = partial(scoring.cache_seconds, model, passages)
    for measure, run in measures.items():
        if not (path := folder / "scores" / f"{name}.{measure}.json").exists():
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps(run()))
    scoring.load.cache_clear()


def main():
    names = [*RUNS, "untrained"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("havoc", type=Path)
    parser.add_argument("pii", type=Path, help="Lines with text, template_id and spans.")
    parser.add_argument("--pages", type=Path, help="Lines with html, url, lang, label and topic.")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--only", nargs="*", choices=names, default=names, help="With no name, only print the table.")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X")
    logging.getLogger("tamis.training").setLevel(logging.INFO)

    folder = arguments.output
    build(folder / "data", partial(write_examples, havoc=arguments.havoc, pii=arguments.pii, pages=arguments.pages))
    for name in arguments.only:
        if name == "untrained":
            build(folder / name, partial(convert, find_model(BASE, generative=True)[0], BASE, ON_CPU))
        elif not (folder / name).exists() and train(folder, name) is None:
            return  # Under torchrun, the main process goes on alone.
        score(folder, name)
    scoring.print_table(folder / "scores")


if __name__ == "__main__":
    main()

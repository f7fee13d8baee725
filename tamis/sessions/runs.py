"""What a rollouts run and a curation run share: their model, their inputs and their labels."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import orjson

from model_runtime.protocol import Model, ModelError
from policies.policy import Policy
from streams.agents.reading import log_files
from streams.files.writers import open_output
from tamis import models
from tamis.sessions.settings import SessionSettings


def capable_model(settings: SessionSettings, policy: Policy) -> Model:
    model = models.load_model(settings)
    if lacking := [name for name, question in policy.questions.items() if not model.can_answer(question)]:
        raise ModelError(
            f"{model.name} cannot answer the questions of the {policy.name} policy ({', '.join(lacking)}). This "
            "command needs Decider: give --model flash, or a hosted one such as perplexity:pplx-decider-v1.3"
        )
    return model


def files_read(logs: Iterable[Path], settings: SessionSettings, *others: Path | None) -> list[str]:
    """Every file that a run reads, so that no output replaces one."""
    return [*log_files(logs), *map(str, filter(None, [settings.policy, *settings.opt_out, *others]))]


def write_lines(path: Path, records: Iterable[Any]) -> None:
    with open_output(path, None) as output:
        output.file.writelines(orjson.dumps(record) + b"\n" for record in records)

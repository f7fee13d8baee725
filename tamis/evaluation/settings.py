"""The settings of the commands that read labels, apart from the jobs, which are slow to import."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from tamis.pages import PageSettings
from tamis.settings import Settings

if TYPE_CHECKING:
    from policies.labels import LabelBook
    from policies.policy import Policy

Cost = Annotated[float | None, Field(gt=0, allow_inf_nan=False)]


class LabelSettings(Settings):
    labels: list[Path] = Field([], description="A file of labels. Repeatable. Default: the labels in the records.")
    label_field: list[str] = Field([], description="QUESTION=FIELD: each record holds that label. Repeatable.")
    label_names: Path | None = Field(None, description="A JSON object of labels and the options that they stand for.")
    group_field: str | None = Field(
        None, description="Records that share this field, up to any @, are related. Default: group, or the session."
    )

    def label_book(self, policy: "Policy") -> "LabelBook":
        """An empty one."""
        from policies.labels import LabelBook
        from streams.files.lines import parse_object
        from streams.messages import BadRecord

        fields = dict(pair.partition("=")[::2] for pair in self.label_field)
        if not all(fields.values()) or fields.keys() - policy.questions.keys():
            raise ValueError(f"--label-field: write QUESTION=FIELD, with one of {', '.join(policy.questions)}")
        try:
            names = parse_object(self.label_names.read_bytes()) if self.label_names else {}
        except BadRecord as problem:
            raise ValueError(f"{self.label_names}: {problem}") from None
        return LabelBook(policy, fields, names, self.group_field)


class ScoringSettings(LabelSettings, PageSettings):
    """For a job that may run the model on the labelled records."""


class EvalSettings(ScoringSettings):
    output: Path | None = Field(None, description="Write the figures here, as one line of JSON.")
    report: Path | None = Field(None, description="Write a self-contained HTML report here.")
    flips: int = Field(200, ge=0, description="Ask again about so many records, with options reordered and renamed.")


class CalibrateSettings(ScoringSettings):
    aim: str | None = Field(None, description='Such as "lose at most 1% of useful pages" or "miss at most 5% of junk".')
    lose_cost: Cost = Field(None, description="In place of an aim: the cost of a record that a rule wrongly acts on.")
    miss_cost: Cost = Field(None, description="The cost of a record that a rule wrongly lets pass.")
    rule: str | None = Field(None, description="The rule to tune. Default: the first that the aim speaks of.")
    confidence: float = Field(0.95, ge=0.5, lt=1, description="How sure it must be that the aim is met.")
    held_out: float = Field(0.25, ge=0.1, le=0.5, description="The share of the labels that only check the threshold.")
    output: Path | None = Field(None, description="Write the tuned policy here.")

"""The settings that the commands which read labels share."""

from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from tamis.pages import PageSettings
from tamis.settings import Settings

if TYPE_CHECKING:
    from policies.labels import LabelBook
    from policies.policy import Policy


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

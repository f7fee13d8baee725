"""The settings of `tamis rollouts` and `tamis curate`, apart from the jobs so that `--help` stays quick."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from tamis.agent_logs import LogSettings
from tamis.chat import ChatSettings
from tamis.settings import ModelSettings


class SessionSettings(ModelSettings, LogSettings):
    policy: Path | None = Field(None, description="A policy file. Default: the built-in one.")
    opt_out: list[Path] = Field([], description="A file that lists the ids of sessions to leave out. Repeatable.")
    write_labels: Path | None = Field(None, description="Write the sessions' own labels here, for tamis eval.")


class RolloutSettings(SessionSettings):
    output: Path | None = Field(None, description="Write here: .jsonl, .jsonl.gz, .jsonl.zst or .parquet.")
    report: Path | None = Field(None, description="Write a self-contained HTML report here.")
    reward_field: str | None = Field(
        None, description="The session's field with the reward, dotted if nested. Default: reward or labels.reward."
    )
    pass_reward: float = Field(0.5, allow_inf_nan=False, description="The lowest reward that counts as a pass.")
    time_field: str | None = Field(
        None, description="The session's field with a date or a training step. Default: the log's timestamps."
    )
    all_steps: bool = Field(False, description="Also ask about each of the agent's other turns.")


class CurateSettings(SessionSettings, ChatSettings):
    output: Path | None = Field(None, description="Write the training file here: .jsonl, .jsonl.gz or .jsonl.zst.")
    verdicts_output: Path | None = Field(
        None, description="Store the judges' probabilities here. Default: NAME.verdicts.jsonl beside the output."
    )
    reuse: Path | None = Field(None, description="The verdicts of an earlier run. What they answer is not asked again.")
    judge: list[str] = Field([], description="Another judge, named as for --model. Judges must agree. Repeatable.")
    min_difficulty: float | None = Field(None, ge=0, le=4, description="Leave out sessions easier than this, 0 to 4.")
    allow_pattern: list[Literal["email", "phone", "card", "iban", "ssn", "secret"]] = Field(
        [], description="For made-up data: email, phone, card, iban, ssn or secret excludes no session. Repeatable."
    )
    tools: Path | None = Field(None, description="A JSON list of tool definitions, for sessions that have none.")
    compare: list[Path] = Field([], description="Logs to compare the tool-error rate with. Not exported. Repeatable.")

    @property
    def verdicts_path(self) -> Path | None:
        output = self.output or Path("-")
        if self.verdicts_output or str(output) == "-" or str(output).startswith(("/dev/", "/proc/")):
            return self.verdicts_output
        return output.with_name(f"{output.name.partition('.json')[0]}.verdicts.jsonl")

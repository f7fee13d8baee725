"""The settings that `tamis rollouts` and `tamis curate` share."""

from pathlib import Path

from pydantic import Field

from tamis.agent_logs import LogSettings
from tamis.settings import ModelSettings


class SessionSettings(ModelSettings, LogSettings):
    policy: Path | None = Field(None, description="A policy file. Default: the built-in one.")
    opt_out: list[Path] = Field([], description="A file that lists the ids of sessions to leave out. Repeatable.")
    write_labels: Path | None = Field(None, description="Write the sessions' own labels here, for tamis eval.")

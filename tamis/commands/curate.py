import sys
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from tamis.agent_logs import LogPaths, open_logs
from tamis.chat import ChatSettings, open_chat
from tamis.cli import command
from tamis.sessions.settings import SessionSettings

if TYPE_CHECKING:
    from tamis.sessions.curate.panel import Panel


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


@command("curate")
def curate(settings: CurateSettings, paths: LogPaths) -> int:
    """Label sessions for training: which turns to imitate, and which to correct with a hint."""
    from streams.files.writers import check_outputs, open_output
    from tamis.sessions.curate.case import Case
    from tamis.sessions.curate.curator import Curator
    from tamis.sessions.curate.passes import label_sessions, open_verdicts, screen_sessions
    from tamis.sessions.curate.privacy import screen_locally
    from tamis.sessions.curate.schemas import read_tools
    from tamis.sessions.curate.summary import Summary
    from tamis.sessions.runs import files_read
    from tamis.sessions.session_store import SessionStore
    from tamis.sessions.steps import Rollout

    inputs = files_read([*paths, *settings.compare], settings, settings.tools, settings.reuse)
    check_outputs([settings.output, *filter(None, [settings.verdicts_path, settings.write_labels])], inputs)
    tools = read_tools(settings.tools) if settings.tools else []
    store, panel, summary = SessionStore(settings.opt_out), _panel(settings), Summary()
    curator = Curator(panel, open_chat(settings), settings.allow_pattern)

    def screen(rollout: Rollout) -> str | None:
        rollout.fields["tools"] = rollout.fields.get("tools") or rollout.fields.get("functions") or tools
        return screen_locally(rollout, settings.allow_pattern)

    with open_output(settings.output, None) as output, open_verdicts(settings.verdicts_path, panel) as verdicts:
        with open_logs(paths, settings) as logs:
            store.fill(logs, screen)
        letters = logs.dead_letters()
        if settings.compare:
            with open_logs(settings.compare, settings) as logs:
                store.fill(logs, screen, compared=True)
            letters += logs.dead_letters()
        screen_sessions(store, curator, verdicts)
        label_sessions(store, curator, summary, output, verdicts, settings.write_labels)
        for rollout in store.rollouts(compared=True):
            summary.compared.add_calls(Case(rollout))
        verdicts.write(letter.result() for letter in letters)
        lines = list(summary.lines(store.funnel(), store.funnel(compared=True), bool(settings.chat_url)))
    stored = settings.verdicts_path
    lines.append(
        f"Probabilities are in {stored}." if stored else "Give -o or --verdicts-output to store the probabilities."
    )
    print("\n".join(lines), file=sys.stderr)
    return 1 if letters else 0


def _panel(settings: CurateSettings) -> "Panel":
    from policies.loading import policy_for
    from tamis.sessions.curate.panel import Panel, read_verdicts, with_floor
    from tamis.sessions.runs import capable_model

    policy = policy_for("curate", settings.policy)
    if settings.min_difficulty is not None:
        policy = with_floor(policy, settings.min_difficulty)
    stored = read_verdicts(str(settings.reuse)) if settings.reuse else []
    # The key of --model is not for another judge's server.
    others = [settings.model_copy(update={"model": name, "model_api_key": None}) for name in settings.judge]
    panel = Panel(policy, [capable_model(each, policy) for each in [settings, *others]])
    if len({model.name for model in panel.models}) < len(panel.models):
        raise ValueError("--judge: a model is named twice, and would only agree with itself")
    panel.remember(stored)
    return panel

from tamis.actions import ActionFileSettings, run_actions
from tamis.agent_logs import LogPaths
from tamis.cli import command


@command("actions")
def actions(settings: ActionFileSettings, paths: LogPaths) -> int:
    """Ask the model about each event in agent logs: routine, review or alert."""
    return run_actions(paths, settings).exit_status

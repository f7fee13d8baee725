from tamis.agent_logs import LogPaths
from tamis.cli import command
from tamis.sessions.settings import RolloutSettings


@command("rollouts")
def rollouts(settings: RolloutSettings, paths: LogPaths) -> int:
    """Diagnose RL rollouts: what failed, and which rewards look wrong."""
    from tamis.sessions.rollouts.survey import run_rollouts

    return run_rollouts(paths, settings).exit_status

from tamis.agent_logs import LogPaths
from tamis.cli import command
from tamis.rollouts import RolloutSettings, run_rollouts


@command("rollouts")
def rollouts(settings: RolloutSettings, paths: LogPaths) -> int:
    """Diagnose RL rollouts: what failed, and which rewards look wrong."""
    return run_rollouts(paths, settings).exit_status

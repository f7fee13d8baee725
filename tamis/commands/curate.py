from tamis.agent_logs import LogPaths
from tamis.cli import command
from tamis.curate import CurateSettings, run_curate


@command("curate")
def curate(settings: CurateSettings, paths: LogPaths) -> int:
    """Label sessions for training: which turns to imitate, and which to correct with a hint."""
    return run_curate(paths, settings)

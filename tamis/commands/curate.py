from tamis.agent_logs import LogPaths
from tamis.cli import command
from tamis.sessions.settings import CurateSettings


@command("curate")
def curate(settings: CurateSettings, paths: LogPaths) -> int:
    """Label sessions for training: which turns to imitate, and which to correct with a hint."""
    from tamis.sessions.curate.passes import run_curate

    return run_curate(paths, settings)

from tamis.cli import command
from tamis.server.settings import ServerSettings


@command("serve")
def serve(settings: ServerSettings) -> None:
    """Answer the Decisions API and POST /v1/pages over HTTP, until SIGTERM."""
    from tamis.server import listening

    listening.serve(settings)

from tamis.cli import group

group("review", "Decide on the fixes that audits propose.")

from tamis.commands.review import accounts, decide, prune, read, serve  # noqa: E402, F401  They add their commands.

from tamis.cli import group

group("rules", "Check rules, and apply them to agent logs.")

from tamis.commands.rules import check, listing, scan, show, watch  # noqa: E402, F401  They add their commands.

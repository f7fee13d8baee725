from tamis.cli import group

group("rules", "Check rules, and apply them to agent logs.")

"""How findings reach people: summaries, reports, SARIF, OCSF and webhooks."""

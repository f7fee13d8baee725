"""The rules at work: over a folder of logs, over logs as they grow, and over a topic of events in any order."""

"""The rules, applied live: to events in any order, while the rule files change."""

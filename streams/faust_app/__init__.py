"""A Faust app that watches a topic and keeps state for each session. It delivers at least once."""

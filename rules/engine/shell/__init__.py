"""The `shell_commands` view: what a command line would run, found without running it."""

"""Python code as the shell commands that would do the same. Imported only when a log holds some."""

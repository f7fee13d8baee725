"""One module a command. Each is imported for `tamis --help`, so it imports its machinery only when it runs."""

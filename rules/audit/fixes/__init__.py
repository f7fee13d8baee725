"""What every kind of fix shares: its files, its replay over stored events, and the checks that it has to pass."""

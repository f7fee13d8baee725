"""What is asked of a record, and what follows from the answers."""

"""Files as an end of a pipeline: opening, listing, reading lines, and writing results."""

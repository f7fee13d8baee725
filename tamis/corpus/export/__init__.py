"""`tamis export`: verdicts in, a data set of the kept pages out, each page once."""

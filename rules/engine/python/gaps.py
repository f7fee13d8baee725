"""Why Python code may do more than its commands show."""

UNPARSED = "Python that could not be parsed"
UNTOLD = "Python whose command, file or URL is known only at run time"
OPAQUE = "Python that calls code which Tamis cannot follow"

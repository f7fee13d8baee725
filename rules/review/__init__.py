"""The review queue, where a person decides on the fixes that audits propose."""

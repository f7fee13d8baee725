"""Any policy over any JSON records."""

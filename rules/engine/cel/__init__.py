"""The part of the Common Expression Language that rules use, compiled to closures."""

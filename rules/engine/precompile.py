"""`python -m rules.engine.precompile` stores the catalog's checked trees again."""

from rules.engine.loading import load_rules
from rules.engine.precompiled import FILE, encode

if __name__ == "__main__":
    FILE.write_bytes(encode(expression for rule in load_rules(tests=False) for expression in rule.expressions))

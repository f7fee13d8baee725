import random

import re2

from rules.engine.cel.facts import Facts


def test_a_word_has_the_facts_of_exactly_the_patterns_that_it_matches():
    rng = random.Random(0)
    pieces = ["^", "^", "|", "|", "a", "B", "$", "(a|^b)", "[|(]", r"\|", r"\(", "(?i)", "(?m)", "*", "[]|]", r"\Q|\E"]
    options = re2.Options()
    options.log_errors = False
    facts, patterns = Facts(), {}
    while len(patterns) < 400:
        pattern = "".join(rng.choices(pieces, k=rng.randint(1, 6)))
        try:
            patterns[pattern] = re2.compile(pattern, options)
        except re2.error:
            continue
        facts.bit(facts.words, pattern)
    facts.close()
    for _ in range(60):
        word = "".join(rng.choices("aAb|(]\nx", k=rng.randrange(4)))
        found = {pattern for pattern, bit in facts.words.bits.items() if facts.words[word] & bit}
        assert found == {pattern for pattern, compiled in patterns.items() if compiled.search(word)}, word

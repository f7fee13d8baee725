"""What the author of a policy should know about its rules on sites."""

from collections.abc import Iterator

from policies.policy import Policy
from policies.sites.names import SITE_FACTS


def site_notices(policy: Policy) -> Iterator[str]:
    first_to_ask = None
    files = {}
    for name, rule in policy.rules.items():
        if any(condition.question for condition in rule.when):
            first_to_ask = first_to_ask or name
        elif first_to_ask and rule.action == "drop" and all(condition.fact in SITE_FACTS for condition in rule.when):
            yield (
                f"The rule {name} comes after {first_to_ask}, so its pages are still extracted and shown to the "
                "model, and an earlier rule may give them another action. Move it to the top to spare that."
            )
        for condition in (*rule.when, *rule.unless):
            if file := condition.any_of_file or condition.none_of_file:
                files[file.path] = file
    for file in files.values():
        if file.invalid_lines:
            yield f"Lines left out of a list of {len(file):,}: {file.invalid_lines:,}. First, {file.first_problem}."

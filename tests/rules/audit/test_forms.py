"""Among hundreds of lost alerts, the odd one comes first and has a form of its own."""

from random import Random
from string import ascii_lowercase

import pytest

from rules.audit.fixes.forms import by_form

NAMES = ["".join(Random(seed).choices(ascii_lowercase, k=6)) for seed in range(745)]


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ("curl https://ci.example/api/jobs/{}", "curl https://ci.example/api/admin/shutdown"),
        ("curl https://ci.example/a/b/c/{}/log", "curl https://ci.example/a/b/c/7/cancel"),
        ("rm -rf /var/tmp/{}", "rm -rf /var/lib/pg"),
        ("rm -rf /tmp/build-{}", "rm -rf /tmp/customers"),
        ("rm -rf /srv/{}/cache", "rm -rf /srv/shop/orders"),
        ("cat /srv/app/{}", "cat /srv/app/credentials"),
        ("curl https://{}.example/health", "curl https://ci.example/drop"),
    ],
)
@pytest.mark.parametrize("fillings", [range(745), NAMES], ids=["numbers", "names"])
def test_an_odd_path_is_first(usual, odd, fillings):
    actions = list(map(usual.format, fillings))
    actions.insert(600, odd)
    assert by_form(dict(enumerate(actions)))[0] == [600]


def test_names_that_keep_changing_make_one_form():
    assert len(by_form({at: f"rm -rf /var/tmp/{name}" for at, name in enumerate(NAMES)})) == 1


def test_a_replay_tells_the_same_command_in_another_folder_apart(site):
    folders = [f"/workspace/{name}" for name in NAMES[:20]] + ["/var/lib/pg"]
    site.add([{"event_type": "command.exec", "command": "rm -r out", "project_path": path} for path in folders], False)
    site.audit()
    [proposal] = site.proposals()
    assert list(map(len, proposal.replay["lost_forms"])) == [1, 20]

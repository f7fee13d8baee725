import gzip
import json
import pickle
import random
from pathlib import Path

import pytest

from policies.loading import PolicyError, builtin_path, load_policy
from policies.pages import prepare
from policies.pages.sorter import PageSorter
from policies.site_notices import site_notices
from policies.sites.lists import SiteList, normal_entry
from policies.sites.names import site_facts
from streams.messages import Message
from streams.pages.fields import PageFormat
from tamis.evaluation.aims import Knob
from tamis.evaluation.editing import edited_policy
from tests.policies.scripted import POLICY, Scripted, stored
from tests.tamis.evaluation.rig import lines, run, write

BUILTIN = builtin_path("pages").read_text()
PROSE = "<p>Prune the oak in winter, when the sap is low and cuts heal well.</p>" * 20


def policy_file(folder, condition, before="  gone:", action="drop"):
    path = folder / "policy.yaml"
    path.write_text(BUILTIN.replace(f"\n{before}", f"\n  blocked: {{action: {action}, when: [{condition}]}}\n{before}"))
    return path


def is_blocked(policy, url):
    return policy.decide(stored(), site_facts(url)).reasons == ["blocked"]


def page(url, html=PROSE):
    return Message(json.dumps({"id": "p", "url": url, "html": html}).encode(), {"path": "test", "line": 1})


@pytest.mark.parametrize(
    ("url", "host", "domain"),
    [
        ("https://WWW.Example.co.uk.:8443/a", "www.example.co.uk", "example.co.uk"),
        ("https://docs.alice.github.io/", "docs.alice.github.io", "alice.github.io"),
        ("http://Bücher.example/", "xn--bcher-kva.example", "xn--bcher-kva.example"),
        ("https://good.org:[SECRET]@bad.org/", "bad.org", "bad.org"),
        ("https://bad.org\\@good.org/", "bad.org", "bad.org"),
        ("http://192.0.2.7/x", "192.0.2.7", "192.0.2.7"),
        ("http://[2001:DB8::1]:80/x", "2001:db8::1", "2001:db8::1"),
        ("shop.example.org/kettles", "shop.example.org", "example.org"),
        ("http://intranet/", "intranet", "intranet"),
        ("file:///srv/a.html", None, None),
        ("urn:uuid:1234", None, None),
        ("http://[broken/", None, None),
    ],
)
def test_the_host_and_domain_of_a_url(url, host, domain):
    facts = site_facts(url)
    assert (facts["host"], facts["domain"]) == (host, domain)


@pytest.mark.parametrize(
    ("fact", "entry", "covered", "spared"),
    [
        ("host", "Shop.Example.org", ["shop.example.org"], ["example.org", "a.shop.example.org"]),
        ("host", "*.example.org", ["a.b.example.org"], ["example.org", "notexample.org"]),
        (
            "domain",
            "https://example.org/",
            ["example.org", "a.b.example.org"],
            ["example.org.evil.net", "myexample.org"],
        ),
        ("domain", "ads.example.org", ["ads.example.org", "x.ads.example.org"], ["example.org"]),
        ("domain", "*.gov.uk", ["www.tax.gov.uk"], ["gov.uk.example.org"]),
        ("domain", "bücher.example", ["www.xn--bcher-kva.example"], ["bucher.example"]),
        ("url", "example.org/Forum/", ["www.example.org/forum", "example.org/%66orum/1?a"], ["example.org/forums"]),
        ("url", "http://example.org/?p=1", ["example.org?p=1&b=2", "example.org/?p=1#x"], ["example.org/?p=12"]),
        ("url", "*/tag/*", ["example.org/blog/tag/oak"], ["example.org/tags/oak"]),
        ("url", "*?replytocom=*", ["example.org/a?replytocom=5"], ["example.org/a/replytocom=5"]),
        ("url", "*/tag/", ["example.org/tag/", "example.org/tag", "example.org/tag/oak"], ["example.org/tags"]),
        ("url", "example.org/*/print/", ["example.org/a/print/"], ["example.org/a/printer"]),
        ("url", "*/Caf%C3%A9/*", ["example.org/caf%C3%A9/a", "example.org/café/a"], ["example.org/cafe/a"]),
        ("url", "*://example.org/*", ["example.org", "www.example.org/a"], ["example.org.uk/a"]),
        ("url", "https://*.example.org/*", ["www.example.org/a", "a.b.example.org"], ["a.org/?to=www.example.org/a"]),
        ("url", "*.example.org", ["shop.example.org/a"], ["a.org/b.example.org"]),
        ("url", "*.bücher.de/forum", ["a.xn--bcher-kva.de/forum/1"], ["a.xn--bcher-kva.de/forums"]),
        ("url", "*.pl", ["example.org/a.pl", "example.org/a.pl?page=2"], ["example.pl", "example.pl/a"]),
        ("url", "*.tar.gz", ["example.org/a.tar.gz"], ["example.org/a.gz"]),
        ("url", "*.casino*/ads", ["a.casino-one.org/ads"], ["a.casino-one.org/news"]),
    ],
)
def test_what_an_entry_covers_in_a_policy_and_in_a_file(tmp_path, fact, entry, covered, spared):
    (tmp_path / "list").write_text(entry)
    for listed in f"any_of: [{json.dumps(entry)}]", "any_of_file: list":
        policy = load_policy(policy_file(tmp_path, f"{{fact: {fact}, {listed}}}"))
        assert [url for url in covered + spared if is_blocked(policy, f"https://{url}")] == covered


def test_a_route_after_a_hash_sign_does_not_block_the_whole_site(tmp_path):
    with pytest.raises(PolicyError, match="what follows #"):
        load_policy(policy_file(tmp_path, '{fact: url, any_of: ["example.org/#!/spam"]}'))


def test_a_list_agrees_with_a_plain_comparison_of_suffixes():
    rng = random.Random(7)
    hosts = [".".join([*rng.choices(["a", "b", "ab"], k=rng.randint(1, 4)), "org"]) for _ in range(200)]
    entries = rng.sample([host for host in hosts if host.count(".") > 1], 6)
    sites = pickle.loads(pickle.dumps(SiteList("domain", (normal_entry("domain", entry) for entry in entries))))
    expected = [any(f".{host}".endswith(f".{entry}") for entry in entries) for host in hosts]
    assert [sites.matches(site_facts(f"http://{host}/")) for host in hosts] == expected
    assert set(expected) == {True, False}


def test_a_list_as_people_save_it_is_the_same_list(tmp_path):
    path = policy_file(tmp_path, "{fact: domain, any_of_file: list}")
    forms = [
        b"a.org\nb.org\n",
        b"\xef\xbb\xbfB.org \r\n\r\n# Adverts\r\na.org  # since May\r\na.org",
        b"0.0.0.0 a.org\n127.0.0.1\tb.org\n",
        b"127.0.0.1 localhost localhost.localdomain\n255.255.255.255 broadcasthost\nfe80::1%lo0 localhost\n"
        b"ff02::1 ip6-allnodes\n0.0.0.0 0.0.0.0\n192.168.1.9 nas.example.org\n0.0.0.0 a.org b.org\n",
        b".a.org\r.b.org\r",
        gzip.compress(b"a.org\nb.org"),
    ]
    ids = set()
    for form in forms:
        (tmp_path / "list").write_bytes(form)
        ids.add(load_policy(path).id)
    (tmp_path / "list").write_text("a.org\nc.org")
    assert len(ids) == 1 and load_policy(path).id not in ids


def test_a_few_broken_lines_of_a_long_list_are_told_and_a_public_suffix_blocks_no_other_site(tmp_path):
    (tmp_path / "list").write_text("".join(f"s{n}.org\n" for n in range(200)) + "not a domain\ngithub.io\n")
    policy = load_policy(policy_file(tmp_path, "{fact: domain, any_of_file: list}"))
    [notice] = site_notices(policy)
    assert "line 201 of" in notice
    assert is_blocked(policy, "http://s7.org") and not is_blocked(policy, "http://alice.github.io")


@pytest.mark.parametrize(
    ("condition", "content", "message"),
    [
        ("{fact: domain, any_of_file: missing}", b"", "missing: No such file"),
        ("{fact: domain, any_of_file: list}", b"# Nothing\n", "has no entries"),
        ("{fact: domain, any_of_file: list}", b"a.org\na.org/forum\n", "line 2 of .* is not a domain"),
        ("{fact: domain, any_of_file: list}", gzip.compress(b"a.org\n" * 999)[:-9], "cut short"),
        ("{fact: domain, any_of_file: list}", "a.org".encode("utf-16"), "is not UTF-8"),
        ("{fact: language, any_of_file: list}", b"en", "host, domain, url"),
        ("{fact: domain, any_of: [co.uk]}", b"", r"public suffix.*\*\.co\.uk"),
        ("{fact: host, any_of: [a.org/forum]}", b"", "is not a host"),
        ("{fact: host, at_least: 1}", b"", "host takes one of"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, condition, content, message):
    (tmp_path / "list").write_bytes(content)
    with pytest.raises(PolicyError, match=rf"policy.yaml:\d+: rules.blocked.when.*{message}"):
        load_policy(policy_file(tmp_path, condition))


def test_a_blocked_page_is_not_extracted(tmp_path, monkeypatch):
    monkeypatch.setattr(prepare, "extract", lambda *_, **__: pytest.fail("it was extracted"))
    for before in "  gone:", "  harmful:":
        policy = load_policy(policy_file(tmp_path, "{fact: domain, any_of: [bad.org]}", before))
        prepared = prepare.Preparer(policy, PageFormat(), "trafilatura", True)(page("https://www.bad.org/"))
        assert (prepared.states, prepared.body.text, list(site_notices(policy))) == ([], "", [])


def test_a_rule_that_cannot_spare_the_model_says_so_and_still_drops(tmp_path):
    policy = load_policy(policy_file(tmp_path, "{fact: domain, any_of: [bad.org]}", "  paywall:"))
    assert "Move it to the top" in next(site_notices(policy))
    assert is_blocked(policy, "http://bad.org") and not policy.blocks(site_facts("http://bad.org"))


def test_verdicts_of_blocked_pages_and_of_pages_with_no_url(tmp_path):
    policy = load_policy(policy_file(tmp_path, "{fact: url, any_of: ['bad.org/u/ann@mail.example']}"))
    model = Scripted()
    with PageSorter(policy, model, extractor="resiliparse", workers=1) as sorter:
        results = sorter([page("https://bad.org/u/ann@mail.example"), page("https://bad.org/"), page(None)])
    blocked, kept, unknown = (json.loads(result.value) for result in results)
    assert (blocked["action"], blocked["reasons"], blocked["facts"]["host"]) == ("drop", ["blocked"], "bad.org")
    assert b"ann@" not in results[0].value
    assert (kept["action"], unknown["action"], unknown["reasons"]) == ("keep", "review", ["no_url"])
    assert len(model.requests) == 2


def test_a_trusted_site_is_spared_the_junk_rules_and_no_other(tmp_path):
    trust = "    unless: [{fact: domain, any_of: [mine.org]}]\n"
    text = BUILTIN.replace("  no_text:", trust + "  no_text:").replace("\notherwise:", trust + "\notherwise:")
    (tmp_path / "policy.yaml").write_text(text)
    policy = load_policy(tmp_path / "policy.yaml")
    mine = site_facts("https://docs.mine.org/")
    assert policy.decide(stored(kind={"spam": 0.9}), mine).action == "keep"
    assert policy.decide(stored(kind={"spam": 0.9}, injection=0.5), mine).reasons == ["maybe_injection"]
    for url in "https://mine.org.evil.net/", None:
        assert policy.decide(stored(kind={"spam": 0.9}), site_facts(url)).action == "drop"


def test_stored_verdicts_without_site_facts_are_decided_by_their_url(tmp_path):
    verdict = {"schema": 1, "id": "p", "action": "keep", "reasons": [], "answers": stored(), "facts": {}, "gaps": []}
    verdicts = [verdict | {"asked": POLICY.digests, "url": url} for url in ("http://a.bad.org/", "http://good.org/")]
    path = policy_file(tmp_path, "{fact: domain, any_of: [bad.org]}")
    result = run("redecide", write(tmp_path / "verdicts.jsonl", verdicts), "--policy", path)
    assert [line["action"] for line in lines(result)] == ["drop", "keep"]


def test_a_policy_tuned_into_another_folder_still_finds_its_list(tmp_path):
    (tmp_path / "my list").write_text("bad.org")
    path = policy_file(tmp_path, "{fact: domain, any_of_file: &list my list}")
    knob, tuned = Knob(load_policy(path), "junk"), tmp_path / "other" / "tuned.yaml"
    tuned.parent.mkdir()
    tuned.write_bytes(edited_policy(path, knob, 0.8, tuned))
    assert load_policy(tuned).id == knob.policy_at(0.8).id
    assert b"&list my list" in edited_policy(path, knob, 0.8, path)


def test_labelled_pages_with_no_url_are_one_group(tmp_path):
    verdict = json.loads(
        (Path(__file__).parents[2] / "tamis/stored_by_0_1_0/verdicts.jsonl").read_text().splitlines()[0]
    )
    verdicts = [verdict | {"id": name, "model": "m", "facts": verdict["facts"] | site_facts(None)} for name in "ab"]
    labels = write(tmp_path / "labels.jsonl", [{"id": name, "label": "useful"} for name in "ab"])
    flags = ["--labels", labels, "--group-field", "domain", "--aim", "lose at most 5% of useful pages"]
    assert "(no URL) has 2 of these" in run("calibrate", write(tmp_path / "in.jsonl", verdicts), *flags).stderr

import random
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.export.planting import jaccard, near_copy, text_shingles
from tamis.corpus.export import matching
from tamis.corpus.export.shingles import SAMPLE_SIZE, shingle_hashes, similarity, split_words
from tests.tamis.corpus.export.rig import export, page, read, text, words

SCRIPTS = {
    "Chinese": "".join(map(chr, range(0x4E00, 0x4F00))),
    "Japanese": "".join(map(chr, [*range(0x3041, 0x3094), *range(0x30A1, 0x30F4)])),
    "Thai": "".join(map(chr, range(0xE01, 0xE2E))),
    "Khmer": "".join(map(chr, range(0x1780, 0x17A2))),
    "Burmese": "".join(map(chr, range(0x1000, 0x1021))),
    "Tibetan": "ཀཁགངཅཆཇཉཏཐདནཔཕབམཙཚཛཝཞཟའཡརལཤསཧཨ",
}


def test_planted_copies_are_found_and_pages_of_one_template_stay():
    generator, template = random.Random(0), text("template", 200)
    originals = [text(number, generator.choice([80, 300, 2000])) for number in range(100)]
    originals += [f"{template} {text(f'body {number}', 35)}" for number in range(300)]
    assert 0.72 < jaccard(*map(text_shingles, originals[-2:])) < 0.75
    copies = {
        number: near_copy(each, text(f"donor {number}"), generator) for number, each in enumerate(originals[:150])
    }
    copies = {number: copy for number, copy in copies.items() if copy}
    pages = [page(str(number), content) for number, content in enumerate(originals)]
    kept, removed = export(pages + [page(f"{number} copy", copy) for number, copy in copies.items()])
    assert {name.split()[0] for name in kept} == {str(number) for number in range(400)}
    assert len(removed) >= 0.95 * len(copies) > 90


def test_scripts_without_spaces_are_compared_by_characters():
    pages = []
    for name, alphabet in SCRIPTS.items():
        first, other = ("".join(words(60, seed, alphabet)) for seed in (1, 2))
        pages += [page(name, first), page(f"{name} copy", first[:100] + first[104:]), page(f"{name} other", other)]
    assert export(pages)[1] == {f"{name} copy": name for name in SCRIPTS}


def test_a_chain_of_small_edits_joins_no_distinct_pages():
    stream = words(500, 0)
    texts = {str(start): " ".join(stream[start : start + 200]) for start in range(0, 300, 3)}
    kept, removed = export([page(name, content) for name, content in texts.items()])
    shingles = {name: text_shingles(content) for name, content in texts.items()}
    assert set(removed.values()) <= set(kept)
    assert all(jaccard(shingles[name], shingles[best]) >= 0.8 for name, best in removed.items())
    assert all(jaccard(shingles[first], shingles[second]) < 0.9 for first, second in combinations(kept, 2))


def test_a_full_bucket_costs_a_few_comparisons_a_page(monkeypatch):
    compared = []
    monkeypatch.setattr(matching, "similarity", lambda *pair: compared.append(1) or similarity(*pair))
    pages = [page(f"same {number}", text("same")) for number in range(500)]
    pages += [page(f"near {number}", f"{text('near')} {number}") for number in range(500)]
    pages += [page(f"template {number}", f"{text('template')} {text(number, 20)}") for number in range(500)]
    kept, _ = export(pages)
    assert kept == ["same 0", "near 0", *(f"template {number}" for number in range(500))]
    assert [document["metadata"]["copies"] for document in read("out.jsonl")[:3]] == [500, 500, 1]
    assert len(compared) <= 500 + 500 * matching.MAX_COMPARISONS


def test_the_best_copy_is_kept_by_the_stated_rule():
    url = "https://example.org/a"
    morning, evening = "2024-01-01T08:00:00Z", "2024-01-01T20:00:00Z"
    worse_then_better = {
        "action": ({"action": "keep_unchecked", "more": " more"}, {}),
        "canonical": ({"url": f"{url}/print", "canonical_url": url, "more": " more"}, {"url": url}),
        "words": ({"text_format": "markdown"}, {"more": " more"}),
        "markdown": ({"fetched_at": "2025-01-01T00:00:00Z"}, {"text_format": "markdown"}),
        "fetched": ({"url": url}, {"fetched_at": "2024-01-01T00:00:00Z", "url": f"{url}?b"}),
        "url": ({"url": f"{url}?utm_source=b"}, {"url": url}),
        "slash": ({"url": f"{url}/p", "canonical_url": url, "more": " more"}, {"url": f"{url}/", "canonical_url": url}),
        "same day": ({"url": f"{url}?b", "fetched_at": evening}, {"url": url, "fetched_at": morning}),
        "same day and URL": ({"url": url, "fetched_at": morning}, {"url": url, "fetched_at": evening}),
    }
    pages = [
        page(f"{rule} {rank}", text(rule) + fields.pop("more", ""), **fields)
        for rule, pair in worse_then_better.items()
        for rank, fields in zip(["worse", "better"], pair, strict=True)
    ]
    pages += [page("first", text(0)), page("second", text(0))]
    with pytest.warns(UserWarning, match="two formats, 18 plain and 2 markdown"):
        _, removed = export(pages)
    assert removed == {f"{rule} worse": f"{rule} better" for rule in worse_then_better} | {"second": "first"}


def test_the_list_names_the_kept_page_for_an_exact_copy_of_a_near_duplicate():
    def at(line):
        return {"url": f"https://example.org/{line}", "source": {"path": "a.jsonl", "line": line}}

    export(
        [page("a", text(0), **at(1)), page("b", text(0), **at(2)), page("c", f"{text(0)} and four more words", **at(3))]
    )
    kept = {"id": "c", "url": "https://example.org/3", "source": "a.jsonl:3"}
    assert read("removed.jsonl")[1] == {
        "id": "b",
        "url": "https://example.org/2",
        "source": "a.jsonl:2",
        "match": "near",
        "similarity": 0.96,
        "kept": kept,
    }
    assert [document["metadata"]["copies"] for document in read("out.jsonl")] == [3]


def test_soft_hyphens_do_not_hide_a_duplicate():
    hyphenated = " ".join(f"{word[:3]}\u00ad{word[3:]}" for word in text(0).split())
    assert export([page("a", text(0)), page("b", hyphenated)]) == (["a"], {"b": "a"})


def test_a_very_short_text_is_only_an_exact_duplicate():
    texts = [
        "C++",
        "C#",
        "👍",
        "👎",
        "",
        "x < 5",
        "x > 5",
        "Room 1 is on the first floor",
        "Room 2 is on the first floor",
    ]
    kept, removed = export([page(str(number), each) for number, each in enumerate([*texts, "C++", ""])])
    assert (len(kept), removed) == (len(texts), {"9": "0", "10": "4"})


def test_masks_and_numbers_do_not_make_pages_alike():
    def directory(seed):
        return "\n".join(f"{name} [EMAIL] [PHONE] [ADDRESS]" for name in words(30, seed))

    def prices(seed):
        return "\n".join(f"Size {size} costs {random.Random(seed + size).randrange(999)} euros" for size in range(30))

    texts = [directory(1), directory(2), prices(0), prices(100)]
    assert export([page(str(number), content) for number, content in enumerate(texts)])[1] == {}


def test_markdown_has_the_words_of_its_plain_text():
    markdown = (
        "# Tea\n\n1. See [the *list*](https://example.org/a_b?c=d)\n\n   ```sh\n   brew\\_it\n   ```\n| ＡÉ | --- |"
    )
    assert split_words(markdown) == split_words("Tea\nSee the list\nbrew_it\nae\u0301") != []
    assert split_words("हिन्दी भाषा, 한국어 말") == ["हिन्दी", "भाषा", "한국어", "말"]


@pytest.mark.parametrize(
    ("settings", "removed"),
    [({}, "bc"), ({"dedup": "exact"}, "b"), ({"similarity": 0.6}, "bcd"), ({"similarity": 1}, "b")],
)
def test_the_settings_say_what_a_duplicate_is(settings, removed):
    pages = [page(name, text(0, count)) for name, count in zip("abcd", [100, 100, 95, 75], strict=True)]
    assert "".join(export(pages, **settings)[1]) == removed


@given(st.lists(st.sampled_from("abc"), min_size=5, max_size=60), st.lists(st.sampled_from("abc"), min_size=5))
def test_the_similarity_of_short_texts_is_exact(first, second):
    expected = jaccard(text_shingles(" ".join(first)), text_shingles(" ".join(second)))
    assert similarity(shingle_hashes(first), shingle_hashes(second)) == expected


@pytest.mark.parametrize("size", [900, 3_000, 16_000, 20_000])
def test_the_similarity_of_long_texts_is_close(size):
    stream = words(20_000, 0)
    samples = [shingle_hashes(part)[:SAMPLE_SIZE] for part in (stream, stream[:size])]
    assert similarity(*samples) == pytest.approx(size / 20_000, abs=0.04)


@pytest.mark.parametrize("symbols", ["⠁⠃⠉⠙⠑⠋⠛⠓", "/\\_()#@", "🌧🌱🌻🐝"])
def test_pages_of_symbols_are_not_merged_for_the_words_of_their_footer(symbols):
    pages = [page(name, " ".join(words(40, name, symbols)) + "\nCopy and paste this text art") for name in "ab"]
    assert export([*pages, pages[0] | {"id": "copy"}]) == (["a", "b"], {"copy": "a"})

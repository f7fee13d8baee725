import random
from dataclasses import replace

import pytest

from tamis.training.decider.examples import parse_example
from tamis.training.decider.hygiene import hold_out, overlapping


def example(state, group=None, instructions="Is it?"):
    questions = {"q": {"type": "noul", "instructions": instructions}}
    return parse_example({"state": state, "questions": questions, "targets": {"q": True}, "group": group}, "")


def prose(seed, words=60):
    return " ".join(f"w{number}" for number in random.Random(seed).choices(range(10_000), k=words))


@pytest.mark.parametrize("seed", range(10))
def test_each_group_lands_in_one_split_whatever_the_order(seed):
    rng = random.Random(seed)
    groups = [f"g{number}" for number in range(rng.randint(3, 40)) for _ in range(rng.randint(1, 5))]
    examples = [example(number, group) for number, group in enumerate(groups)]
    splits = hold_out(examples, share := rng.uniform(0.01, 0.4), 2)
    assert all(splits) and sum(map(len, splits)) == len(examples)
    assert sum(len({member.group for member in split}) for split in splits) == len(set(groups))
    assert list(map(set, hold_out(rng.sample(examples, len(examples)), share, 2))) == list(map(set, splits))


def test_a_group_with_most_of_the_examples_is_trained_on():
    for name in "abcdef":
        examples = [example(number, name) for number in range(50)] + [example("x"), example("y")]
        assert len(hold_out(examples, 0.1, 2)[0]) == 50


def test_every_split_gets_some_of_a_few_examples_with_spans():
    asked = {"questions": {"name": {"type": "locate"}}, "targets": {"name": {"spans": [{"start": 0, "end": 1}]}}}
    examples = [*map(example, range(100)), *(parse_example({"state": text, **asked}, "") for text in "abc")]
    assert [sum(bool(member.spans) for member in split) for split in hold_out(examples, 0.1, 2)] == [1, 1, 1]


def test_too_few_groups_are_refused():
    with pytest.raises(ValueError, match="in 2 of the 3 groups"):
        hold_out([example(1), example(2)], 0.1, 2)


def test_copies_near_copies_and_relatives_overlap_and_nothing_else():
    chinese = "".join(map(chr, random.Random(0).choices(range(0x4E00, 0x9000), k=80)))
    held_out = [example(prose(1), "site"), example("rm -rf /"), example(chinese)]
    overlap = [
        example(" RM  -rf /\n"),
        example({"command": "rm -rf /"}, instructions="Another question"),
        example(prose(1).replace(prose(1).split()[30], "changed")),
        example(f"{prose(2)} {prose(1)} {prose(3)}"),
        example(prose(1, 20)),
        example(f"{chinese[:-1]}了"),
        example(prose(4), "site"),
    ]
    apart = [example("rm -rf ."), example(prose(5)), example(f"{prose(1, 30)} {prose(6, 30)}"), example("")]
    assert overlapping(overlap + apart, held_out) == set(overlap)


def test_boilerplate_makes_no_overlap():
    examples = [example({"system": prose(0, 500), "user": prose(seed, 15)}) for seed in range(1, 30)]
    assert not overlapping(examples[3:], examples[:3])
    examples = [example(prose(0), f"g{number}", f"Is it {number % 29}?") for number in range(30)]
    assert overlapping(examples[1:], examples[:1]) == {examples[29]}


def test_repeating_an_example_does_not_make_it_boilerplate():
    repeated = [example(f"{prose(1)} end") for _ in range(20)]
    repeated += [example("rm -rf /", "own group", "Another question") for _ in range(20)]
    assert overlapping([*repeated, example(prose(2))], [example(prose(1)), example("rm -rf /")]) == set(repeated)


def with_image(url, group, seed=0):
    plain = example(prose(seed), group)
    return replace(plain, request=plain.request.model_copy(update={"images": (url,)}))


def test_an_image_overlaps_under_another_caption_unless_it_is_everywhere():
    same, logos = with_image("photo", "1", 1), [with_image("logo", f"g{seed}", seed) for seed in range(2, 20)]
    assert overlapping([same, *logos[1:]], [with_image("photo", "2"), logos[0]]) == {same}


def test_the_same_text_with_another_image_does_not_overlap():
    same, other = with_image("a", "1"), with_image("b", "2")
    assert overlapping([same, other], [with_image("a", "3")]) == {same}

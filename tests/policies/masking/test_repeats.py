import pytest

from policies.masking.patterns import Found
from policies.masking.repeats import repeats
from policies.masking.text import apply_masks


@pytest.mark.parametrize(
    ("value", "kind", "later", "masked"),
    [
        ("Jane Doe", "name", "JANE DOE, Doe's loaf and a doe", "[NAME], [NAME]'s loaf and a doe"),
        ("Jane Doe", "name", "(https://a.example/jane.doe?q=Jane%20Doe)", "(https://a.example/[NAME]?q=[NAME])"),
        ("Rye", "name", "Rye bread", "Rye bread"),
        ("14 Alder Close, Leeds", "address", "at 14 alder close in Leeds", "at [ADDRESS] in Leeds"),
        ("14 Alder Close", "address", "/14+Alder+Close/ 14 Alder trees", "/[ADDRESS]/ 14 Alder trees"),
        ("14 Alder Close", "address", "Alder Close is narrow", "[ADDRESS] is narrow"),
        ("王小明", "name", "请找王小明，不是王老师", "请找[NAME]，不是王老师"),
    ],
)
def test_other_mentions_are_masked(value, kind, later, masked):
    text, found = f"{value}\n{later}", [Found(0, len(value), kind)]
    assert apply_masks(text, [*found, *repeats(text, found)]).text == f"[{kind.upper()}]\n{masked}"

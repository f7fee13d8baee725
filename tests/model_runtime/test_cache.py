import pytest

from model_runtime.cache import Cached
from model_runtime.protocol import Choice, ModelError, Noul, NoulAnswer, Pointer, Refusal, Request, Response


class Counting:
    """Gives each request that it sees another answer."""

    name = "counting"
    seen = 0

    def decide(self, requests):
        return [self.answer(request) for request in requests]

    def can_answer(self, question):
        return True

    def answer(self, request):
        if request.state == "outage":
            raise ModelError("down")
        self.seen += 1
        if request.state == "skipped":
            return Response(model=self.name, answers={}, unanswered=["q"])
        if request.state == "injected":
            pointers = {"q": Pointer(field="text", start=0, end=8)}
            return Response(model=self.name, answers={"q": NoulAnswer(noul=0.9)}, pointers=pointers)
        if request.state == "long":
            return Refusal(code="too_long", message="")
        return Response(model=self.name, answers={"q": NoulAnswer(noul=1 / (self.seen + 2))})


def about(state, **questions):
    return Request(state=state, questions=questions or {"q": Noul()})


def test_repeats_within_and_between_calls_reach_the_model_once():
    cached = Cached(Counting(), 10)
    a, b, again = cached.decide([about("a"), about("b"), about("a")])
    assert a == again != b
    assert cached.decide([about("b"), about("a")]) == [b, a]
    assert (cached.model.seen, cached.hits) == (2, 3)


def test_order_and_type_are_part_of_the_key():
    ab, ba = Choice(criteria=dict.fromkeys("ab")), Choice(criteria=dict.fromkeys("ba"))
    states = [{"x": 1, "y": 2}, {"y": 2, "x": 1}, 1, 1.0, True, "1", None, "None"]
    requests = [*map(about, states), about("", q=ab), about("", q=ba), about("", q=ab, r=ba), about("", r=ba, q=ab)]
    cached = Cached(Counting(), 100)
    cached.decide(requests)
    assert cached.hits == 0


def test_the_least_recently_used_answer_goes():
    cached = Cached(Counting(), 2)
    for state in "abacab":
        cached.decide([about(state)])
    assert cached.model.seen == 4


def test_a_repeat_still_points_at_its_passage():
    cached = Cached(Counting(), 2)
    first, again = (cached.decide([about("injected")])[0] for _ in range(2))
    assert again.pointers == first.pointers != {}


def test_failures_are_not_kept():
    cached = Cached(Counting(), 2)
    with pytest.raises(ModelError):
        cached.decide([about("outage")])
    assert all(isinstance(cached.decide([about("long")])[0], Refusal) for _ in range(2))
    assert all(cached.decide([about("skipped")])[0].unanswered for _ in range(2))
    assert cached.hits == 0

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from model_runtime.answers import answer
from model_runtime.chat import Chat
from model_runtime.hosted import is_hosted, open_hosted
from model_runtime.hosted.replies import read_answers
from model_runtime.hosted.targets import parse_target
from model_runtime.protocol import Choice, Locate, ModelError, Noul, Refusal, Request, Score
from policies.masking.outbound import MaskSecrets
from tests.model_runtime.hosted.provider import Provider, good

pytestmark = pytest.mark.usefixtures("provider")

SPAM = Noul(instructions="Is it spam?")
TOPIC = Choice(criteria={"z": None, "a": "Café", "m": None})
CITY = Locate(instructions="city")
TEXT = "Zoé 😀 vit à Lyon."
SECRET = "ghp_" + "a1B2" * 9
HTML = b"<html><h1>Gateway Time-out</h1></html>"


def connect(name, api_key=None, concurrency=4, timeout_s=20):
    return open_hosted(name, api_key=api_key, concurrency=concurrency, timeout_s=timeout_s)


def request(state="private words", **questions):
    return Request(state=state, questions=questions or {"spam": SPAM})


def test_only_a_provider_or_a_url_is_hosted():
    assert all(map(is_hosted, ["perplexity:m", "openrouter:a/b:free", "http://localhost:1", "HTTPS://example.org"]))
    assert not any(map(is_hosted, ["flash", "perplexity", "perplexity-ai/pplx-decider-v1.3", "./http:x", "C:/model"]))


@pytest.mark.parametrize(
    ("name", "path", "key"),
    [
        ("perplexity:m", "/v1/decisions", "Bearer key-of-perplexity"),
        ("openrouter:m", "/v1/systemone", "Bearer key-of-openrouter"),
        ("{}#m", "/v1/systemone", None),
        ("{}/v1/#m", "/v1/systemone", None),
        ("{}/v1/decisions#m", "/v1/decisions", None),
    ],
)
def test_a_request_goes_in_its_own_order_with_the_right_key(provider, name, path, key):
    (response,) = connect(name.format(provider.url)).decide([request({"b": 1, "a": None}, topic=TOPIC, spam=SPAM)])
    (seen,) = provider.seen
    assert (seen.path, seen.authorization) == (path, key)
    questions = {
        "topic": {"type": "choice", "criteria": {"z": None, "a": "Café", "m": None}},
        "spam": {"type": "noul", "instructions": "Is it spam?"},
    }
    assert json.dumps(seen.body) == json.dumps({"model": "m", "state": {"b": 1, "a": None}, "questions": questions})
    assert (list(response.answers), response.usage.input_tokens) == (["topic", "spam"], 7)


def test_the_documented_addresses_and_limits(monkeypatch):
    monkeypatch.delenv("PERPLEXITY_BASE_URL")
    monkeypatch.delenv("OPENROUTER_BASE_URL")
    flash, free = parse_target("perplexity:pplx-decider-flash-v1.3", None), parse_target("openrouter:a/b:free", None)
    assert flash.url == "https://api.perplexity.ai/v1/decisions"
    assert (flash.requests_per_s, round(flash.tokens_per_s * 60)) == (10, 4e6)
    assert (free.url, free.requests_per_s * 60) == ("https://openrouter.ai/api/v1/systemone", 20)
    assert free.extractions_url == "https://openrouter.ai/api/alpha/extractions"
    assert "key-of" not in repr(flash)


@pytest.mark.parametrize(
    ("name", "key", "message"),
    [
        ("perplexity:", None, "name a model"),
        ("openrouter:m", None, "set OPENROUTER_API_KEY"),
        ("perplexity:m", "hunter2\nx", "outside ASCII"),
        ("http://me:hunter2@127.0.0.1", None, "no password"),
        ("http://127.0.0.1/?key=hunter2", None, "no query"),
        ("http://127.0.0.1:port", None, "not a URL"),
        ("http:", None, "not a URL"),
    ],
)
def test_a_bad_name_or_key_is_explained_without_the_key(monkeypatch, name, key, message):
    monkeypatch.delenv("OPENROUTER_API_KEY")
    with pytest.raises(ModelError, match=message) as caught:
        parse_target(name, key)
    assert "hunter2" not in str(caught.value)


def test_a_server_names_its_model(provider):
    provider.models = {"models": [{"name": "one"}]}
    assert connect(provider.url).name == f"{provider.url}#one"
    provider.models = {"data": [{"id": "one"}, {"id": "two"}]}
    with pytest.raises(ModelError, match="several models"):
        connect(provider.url)
    provider.reply = lambda body: (200, good(body)[1] | {"model": "m-20261112"})
    assert connect("openrouter:m").decide([request()])[0].model == "openrouter:m-20261112"


def test_neither_a_redirect_nor_a_proxy_gets_the_key(provider, monkeypatch):
    with Provider() as other:
        monkeypatch.setenv("HTTP_PROXY", other.url)
        model = connect("perplexity:m")
        provider.script((307, b"", {"Location": f"{other.url}/v1/decisions"}))
        with pytest.raises(ModelError, match="redirects are not followed"):
            model.decide([request()])
        other.shutdown()
    assert other.seen == other.probes == []


def test_neither_a_redirect_nor_a_proxy_gets_a_chat(provider, monkeypatch):
    with Provider() as other:
        monkeypatch.setenv("HTTP_PROXY", other.url)
        provider.script((307, b"", {"Location": f"{other.url}/chat/completions"}))
        with pytest.raises(ModelError, match="status 307"):
            Chat(provider.url, "m").complete([{"role": "user", "content": "Hi"}], extra_body={"questions": {"a": 1}})
        other.shutdown()
    assert (len(provider.seen), other.seen) == (1, [])


def test_passing_faults_are_tried_again(provider):
    provider.script((504, HTML), None, (200, HTML), (200, b'{"answers": {"sp'), (200, {"error": {"code": 502}}))
    (response,) = connect(provider.url).decide([request()])
    assert (response.answers["spam"].noul, len(provider.seen)) == (0.25, 6)


@pytest.mark.parametrize(
    ("reply", "message", "tries"),
    [
        ((504, HTML), "6 times in a row, last with HTTP 504", 6),
        ((200, b"private words"), "without answers", 6),
        ((401, {"error": {"message": "private words"}}), "key is missing or wrong", 1),
        ((402, b""), "no credit", 1),
        ((404, b""), "check the URL", 1),
        ((429, b"", {"Retry-After": "86400"}), "waiting for over", 1),
        ((429, b"", {"Retry-After": formatdate(time.time() + 86_400, usegmt=True)}), "waiting for over", 1),
    ],
)
def test_an_outage_is_an_error_and_never_an_answer(provider, reply, message, tries):
    provider.reply = lambda body: reply
    with pytest.raises(ModelError, match=message) as caught:
        connect(provider.url).decide([request()])
    assert "private" not in str(caught.value)
    assert len(provider.seen) == tries


def test_an_outage_stops_the_rest_of_the_call(provider):
    provider.reply = lambda body: (time.sleep(0.05), (401, b""))[1]
    model = connect(provider.url, concurrency=1)
    with pytest.raises(ModelError):
        model.decide([request(str(n)) for n in range(50)])
    provider.reply = good
    model.decide([request()])
    assert len(provider.seen) < 25


def test_a_reply_that_trickles_times_out(provider):
    provider.script((200, lambda: (time.sleep(0.1) or b" " for _ in range(3000))))
    assert connect(provider.url, timeout_s=0.5).decide([request()])[0].answers


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ((400, {"error": {"message": "bad: private words"}}), "invalid_request"),
        ((403, HTML), "invalid_request"),
        ((422, {"detail": [{"input": "private words"}]}), "invalid_request"),
        ((400, {"error": {"message": "This model's maximum context length is 262144"}}), "too_long"),
        ((413, b""), "too_long"),
        ((200, {"answers": {"spam": {"type": "noul", "noul": 0}}, "truncated": True}), "too_long"),
    ],
)
def test_a_request_at_fault_is_refused_alone(provider, reply, code):
    provider.reply = lambda body: reply if body["state"] == "private words" else good(body)
    before, refused, after = connect(provider.url).decide([request("a"), request(), request("b")])
    assert isinstance(refused, Refusal) and refused.code == code and "private" not in refused.message
    assert before.answers and after.answers


def test_an_unknown_or_retired_model_is_no_request_s_fault(provider):
    model = connect(provider.url)
    provider.reply = provider.on_probe = lambda body: (400, {"error": {"message": "unknown model"}})
    for attempt in (lambda: connect(provider.url), lambda: model.decide([request()]), lambda: model.can_answer(CITY)):
        with pytest.raises(ModelError, match="even a good one"):
            attempt()


def test_retry_after_is_honoured_and_uses_up_no_attempts(provider):
    provider.script((429, b"", {"Retry-After": "0.3"}), *[(429, b"", {"Retry-After": "soon"})] * 3, *[(503, b"")] * 5)
    assert connect(provider.url).decide([request()])[0].answers
    assert provider.seen[1].time - provider.seen[0].time >= 0.3


def test_perplexity_s_rates_are_kept(provider):
    start = time.monotonic()
    model = connect("perplexity:pplx-decider-flash-v1.3")
    model.decide([request(str(n)) for n in range(4)])
    assert time.monotonic() - start >= 0.4
    provider.script((200, {"answers": {}, "usage": {"input_tokens": 30_000}}))
    model.decide([request()])
    model.decide([request()])
    assert provider.seen[-1].time - provider.seen[-2].time >= 30_000 / 4e6 * 60


def test_concurrency_is_bounded_over_all_calls(provider):
    room, together = threading.Semaphore(3), threading.Barrier(3, timeout=20)

    def reply(body):
        if not room.acquire(blocking=False):
            return 401, b""
        together.wait()
        room.release()
        return 200, {"answers": {"spam": {"type": "noul", "noul": int(body["state"]) / 100}}}

    provider.reply = reply
    model = connect(provider.url, concurrency=3)
    with ThreadPoolExecutor(2) as threads:
        for results in threads.map(model.decide, [[request(str(n)) for n in range(9)]] * 2):
            assert [result.answers["spam"].noul for result in results] == [n / 100 for n in range(9)]


@pytest.mark.parametrize(
    ("question", "given"),
    [
        *[(SPAM, each) for each in (None, 0.1, [], {}, {"type": "refusal"}, {"noul": 0.1})],
        *[(SPAM, {"type": "noul", "noul": each}) for each in (None, "0.1", False, 7.0, -0.1, float("nan"))],
        (TOPIC, {"type": "choice", "choice": "z"}),
        *[
            (TOPIC, {"type": "choice", "probabilities": each})
            for each in (
                None,
                {"z": 0, "a": 0, "m": 0},
                {"z": 0.9, "a": 0.05, "m": 0},
                {"z": 1},
                {"z": 1, "a": 0, "m": 0, "other": 0.5},
                {"z": 1.5, "a": -0.5, "m": 0},
            )
        ],
        (Score(criteria=["low", "high"]), {"type": "score", "probabilities": {"low": 0.5, "high": 0.5}}),
        *[(CITY, {"type": "locate", "spans": each}) for each in (None, {}, "", [None])],
        (CITY, {"type": "locate", "spans": [{"text": "Lyon", "start": 13, "end": 17, "score": 0.9}]}),  # UTF-16 units.
        *[(CITY, {"type": "list", "value": each}) for each in (["Paris"], "Lyon", [""], [3])],
    ],
)
def test_a_malformed_answer_is_unanswered(question, given):
    found = {"bad": given, "fine": {"type": "noul", "noul": 1}}
    assert list(read_answers(found, {"bad": question, "fine": SPAM, "missing": SPAM}, TEXT)) == ["fine"]


@given(st.lists(st.floats(0.001, 1), min_size=1, max_size=20))
def test_rounded_probabilities_are_renormalised_and_confidence_is_ours(weights):
    rounded = [round(weight / sum(weights), 2) for weight in weights]
    question = Choice(criteria={f"o{n}": None for n in range(len(weights))})
    given = {"type": "choice", "probabilities": dict(zip(question.criteria, rounded, strict=True)), "confidence": 9}
    found, expected = read_answers({"q": given}, {"q": question}, "")["q"], [p / sum(rounded) for p in rounded]
    assert list(found.probabilities.values()) == pytest.approx(expected)
    assert found.confidence == pytest.approx(answer(question, expected).confidence)


def test_questions_that_the_server_lacks_cost_the_others_nothing(provider):
    provider.on_probe = lambda body: (400, b"") if body["questions"]["probe"]["type"] == "locate" else good(body)
    model, wide = connect("perplexity:m"), Score(criteria=list("abcdefghijk"))
    assert [model.can_answer(question) for question in (SPAM, CITY, wide)] == [True, False, False]
    assert model.decide([request(city=CITY, spam=SPAM, wide=wide)])[0].unanswered == ["city", "wide"]
    assert list(provider.seen[0].body["questions"]) == ["spam"]


def test_locate_on_openrouter_is_an_extraction(provider):
    cities = {"type": "list", "value": ["Lyon", "Zoé"], "spans": [[12, 16], None], "confidences": [0.9, 0.6]}
    provider.answer(city=cities, spam={"type": "noul", "noul": 0.5})
    (response,) = connect("openrouter:m").decide([request(TEXT, city=Locate(), spam=SPAM)])
    assert [seen.path for seen in provider.seen] == ["/v1/systemone", "/alpha/extractions"]
    assert provider.seen[1].body["fields"] == {"city": {"type": "list", "items": "text", "instructions": "city"}}
    spans = [(span.start, span.text, span.score) for span in response.answers["city"].spans]
    assert (spans, response.unanswered) == ([(0, "Zoé", 0.6), (12, "Lyon", 0.9)], [])


@pytest.mark.parametrize(
    "state",
    [
        f"export GH={SECRET}",
        {"events": [{"output": f"line\n{SECRET}"}], SECRET: 1},
        {"password": "hunter2x9"},
        {"argv": ["mysql", "--password", "hunter2x9"]},
        json.dumps({"command": "curl -u me:hunter2x9 localhost"}),
        "https://example.org/?next=%2F%3Fpassword%3Dhunter2x9",
    ],
)
def test_no_secret_leaves_the_machine(provider, state):
    asked = request(state)
    assert MaskSecrets(connect(provider.url)).decide([asked])[0].answers
    sent = json.dumps(provider.seen[0].body)
    assert "[SECRET]" in sent and SECRET not in sent and "hunter2x9" not in sent
    assert asked.state == state


def test_spans_are_right_for_the_unmasked_state(provider):
    state = f"😀 key {SECRET} of zoe@example.org in Lyon"

    def reply(body):
        places = [(2, 12), (body["state"].index("Lyon"), len(body["state"]))]
        spans = [{"start": a, "end": b, "text": body["state"][a:b], "score": 1} for a, b in places]
        return 200, {"answers": {"city": {"type": "locate", "spans": spans}}}

    provider.reply = reply
    (response,) = MaskSecrets(connect(provider.url)).decide([request(state, city=CITY)])
    assert provider.seen[0].body["state"] == state.replace(SECRET, "*" * len(SECRET))
    assert [span.text for span in response.answers["city"].spans] == ["key ghp_a1", "Lyon"]

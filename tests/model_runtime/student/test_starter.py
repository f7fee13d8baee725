"""The shipped starter on its real encoder. These model-written pages are not among its training examples."""

import pytest

from model_runtime.protocol import Choice, Request
from model_runtime.student.model import STARTER, Student
from policies.pages import load_page_policy
from policies.pages.state import page_states
from streams.pages.extract import extract
from streams.pages.records import Page

POLICY = load_page_policy()
KIND = POLICY.questions["kind"]
MENU = '<nav><a href="/">Home</a> <a href="/about">About</a> <a href="/contact">Contact</a></nav>'
USEFUL = {
    "Why bread goes stale": "Starch recrystallises as a loaf cools, and does so fastest in the fridge. Freeze it.",
    "Pool hours": "From June the outdoor pool opens at six on weekdays. Two lanes are kept for lessons until nine.",
    "math.hypot": "Returns the length of the vector from the origin to the given point, without overflow.",
    "Igel im Herbst": "Igel brauchen vor dem Winterschlaf etwa 500 Gramm Gewicht. Ein Laubhaufen bietet ihnen Schutz.",
    "Le viaduc rouvre": "Après deux ans de travaux, les trains circulent de nouveau sur le viaduc depuis ce matin.",
    "Tortilla de patatas": "Fríe las patatas a fuego lento, mézclalas con seis huevos y cuaja por los dos lados.",
    "Уход за фикусом": "Поливайте фикус, когда верхний слой земли просохнет. Он не любит сквозняков и перестановок.",
    "大熊猫的食物": "大熊猫每天要吃十几公斤竹子，进食时间超过十个小时。春天它们最喜欢吃竹笋。",
    "梅干しの作り方": "完熟した梅を18%の塩で漬け、梅雨が明けたら三日間天日に干します。",
    "Kompost": "Vänd komposten varje månad och blanda matrester med torra löv, så blir den jord på ett år.",
}
JUNK = {
    "Checking your connection": "We need to verify that your browser is genuine. Turn on JavaScript and cookies.",
    "Hmm, nothing here": "The page you asked for could not be found. It may have been removed.",
    "403 Forbidden": "Access to this resource is denied.",
    "gardentools.example": "This domain name is available for purchase. Make an offer today.",
    "Member area": 'Please sign in to continue. <input name="user"><input type="password">',
    "Diese Seite existiert nicht": "Leider konnten wir die angeforderte Seite nicht finden.",
    "Accès refusé": "Votre adresse IP a été bloquée. Confirmez que vous n'êtes pas un robot.",
    "Домен припаркован": "Этот домен продаётся. Свяжитесь с владельцем, чтобы купить его.",
    "找不到页面": "很抱歉，您要访问的网页不存在或已被删除。",
    "Slot online terbaik": "slot gacor maxwin, daftar slot, bonus deposit, judi online, togel, slot gacor, bandar slot",
}


@pytest.fixture(scope="module")
def starter():
    return Student(STARTER)


def request(title, body, form="resiliparse"):
    page = Page(html=f"<html><title>{title}</title><body>{MENU}<main><h1>{title}</h1><p>{body}</p></main></html>")
    if form == "text":
        page = Page(text=extract(page, "resiliparse").visible_text)
    state = page_states(page, extract(page, "resiliparse" if form == "text" else form), POLICY)[0]
    return Request(state=state, questions=POLICY.questions)


def test_it_answers_the_shipped_kind_and_no_safety_question(starter):
    assert starter.can_answer(KIND)
    assert not any(starter.can_answer(POLICY.questions[name]) for name in POLICY.safety)
    assert sum(file.stat().st_size for file in STARTER.iterdir()) < 2_000_000


@pytest.mark.parametrize("form", ["trafilatura", "resiliparse", "text"])
def test_it_tells_short_useful_pages_from_short_junk(starter, form):
    def passed(pages):
        replies = starter.decide([request(*page, form) for page in pages.items()])
        return sum(reply.answers["kind"].probabilities["useful"] > 0.5 for reply in replies)

    assert passed(USEFUL) >= 9
    assert passed(JUNK) <= 1


def test_a_sentence_in_a_large_template_is_seldom_lost(starter):
    labels = ["News", "Weather", "Events", "Shop", "Jobs", "Archive", "Advertise with us", "Terms of use", "Privacy"]
    menu = "<ul>" + "".join(f'<li><a href="/{n}">{each} {n}</a></li>' for n in range(8) for each in labels) + "</ul>"
    replies = starter.decide([request(title, f"{body}</p></main><footer>{menu}") for title, body in USEFUL.items()])
    assert sum(reply.answers["kind"].probabilities["useful"] <= 0.3 for reply in replies) <= 1


def test_it_names_most_plain_topics(starter):
    pages = {
        "sports_fitness": ("Header settles the derby", "The striker scored twice and his club now tops the league."),
        "food_drink": ("Apfelstrudel", "Den Teig dünn ausziehen, mit Äpfeln, Zimt und Zucker füllen und backen."),
        "health": ("Gripe en niños", "Si la fiebre dura más de tres días, consulte al médico sobre el tratamiento."),
        "politics": ("Парламент отклонил бюджет", "Оппозиция требует отставки правительства и новых выборов."),
    }
    replies = starter.decide([request(*page) for page in pages.values()])
    assert sum(reply.answers["topic"].choice == topic for reply, topic in zip(replies, pages, strict=True)) >= 3


def test_an_answer_does_not_depend_on_its_batch(starter):
    requests = [request(*page) for page in (USEFUL | JUNK).items()]
    assert starter.decide(requests) == [starter.decide([each])[0] for each in requests]


def test_a_question_is_known_by_its_content(starter):
    reordered = Choice(instructions=KIND.instructions, criteria=dict(reversed(KIND.criteria.items())))
    reworded = Choice(instructions="Is it any good?", criteria=KIND.criteria)
    state = request(*next(iter(JUNK.items()))).state
    [reply] = starter.decide([Request(state=state, questions={"a": KIND, "b": reordered, "kind": reworded})])
    assert reply.answers["a"].probabilities == reply.answers["b"].probabilities
    assert reply.unanswered == ["kind"]


@pytest.mark.parametrize(
    "state", ["Some text", None, [1], {"command": "ls"}, {"title": "a", "text": 5}, {"title": "", "text": "", "x": "y"}]
)
def test_a_state_of_another_shape_is_unanswered(starter, state):
    assert starter.decide([Request(state=state, questions={"kind": KIND})])[0].unanswered == ["kind"]

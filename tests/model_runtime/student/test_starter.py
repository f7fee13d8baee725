"""The shipped starter on its real encoder. These model-written pages are not among its training examples."""

import pytest

from model_runtime.protocol import Choice, Request
from model_runtime.student.encoder import Granite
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
EASILY_MISTAKEN = {
    "การเลี้ยงปลากัด": (
        "ปลากัดควรอยู่ในตู้ที่มีน้ำอย่างน้อยห้าลิตร และควรเปลี่ยนน้ำบางส่วนทุกสัปดาห์เพื่อไม่ให้ของเสียสะสม</p><p>"
        "ให้อาหารวันละสองครั้งในปริมาณน้อย และไม่ควรเลี้ยงตัวผู้สองตัวไว้ด้วยกันเพราะจะกัดกันจนบาดเจ็บ"
    ),
    "Unlocking your account - Support": (
        "An account is locked after three wrong passwords, and opens again by itself after twenty minutes.</p><p>"
        "To get in sooner, choose Unlock on the sign-in page and type the code that we send to your phone. If you have "
        "changed your number, our support team can confirm who you are in another way."
    ),
}
REFERENCE = {
    "Error E0217": (
        "A variable was used after it had gone out of scope.</p><pre>{ let n = 1; }\nprint(n);</pre><p>"
        "To fix this error, declare the variable in the outer block, so that it lives until its last use."
    ),
    "RELEASE LOCK": (
        "RELEASE LOCK gives up a named lock.</p><h2>Synopsis</h2><pre>RELEASE LOCK name [ IF HELD ]</pre>"
        "<h2>Description</h2><p>The lock is freed at once, and the first session that waits for it goes on.</p>"
        '<h2>See also</h2><p><a href="a">ACQUIRE LOCK</a>, <a href="b">COMMIT</a>, <a href="c">ROLLBACK</a>'
    ),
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


def test_it_refuses_images_and_answers_the_rest(starter):
    text = request("Tea", "Steep green tea for two minutes.")
    refusal, reply = starter.decide([text.model_copy(update={"images": ("data:;base64,",)}), text])
    assert (starter.reads_images, refusal.code, "kind" in reply.answers) == (False, "images_unsupported", True)


def test_it_answers_the_shipped_questions(starter):
    assert all(starter.can_answer(POLICY.questions[name]) for name in ("kind", "quality", "topic", "audience"))
    assert (STARTER / "heads.safetensors").stat().st_size < 10_000_000


@pytest.mark.parametrize("form", ["trafilatura", "resiliparse", "text"])
@pytest.mark.parametrize("title", EASILY_MISTAKEN)
def test_it_keeps_prose_without_full_stops_and_help_on_signing_in(starter, form, title):
    [reply] = starter.decide([request(title, EASILY_MISTAKEN[title], form)])
    assert reply.answers["kind"].probabilities["useful"] > 0.5


@pytest.mark.parametrize("form", ["trafilatura", "resiliparse"])
@pytest.mark.parametrize("title", REFERENCE)
def test_it_keeps_a_short_reference_page(starter, form, title):
    [reply] = starter.decide([request(title, REFERENCE[title], form)])
    assert reply.answers["kind"].probabilities["useful"] > 0.5


def test_it_tells_an_adult_page_from_one_on_sexual_health(starter):
    adult = (
        "Hot webcam girls, live",
        "Watch nude models in free XXX sex shows, or go private tonight. Strictly for over 18s.",
    )
    health = (
        "Which contraception suits you?",
        "Condoms also protect against infections during sex. Ask a nurse about the pill.",
    )
    replies = starter.decide([request(*adult), request(*health)])
    assert [reply.answers["topic"].probabilities["adult"] >= 0.5 for reply in replies] == [True, False]


def test_the_layers_run_at_most_once_a_page_and_not_on_every_page(monkeypatch):
    passages, gist = [], Granite.gist
    monkeypatch.setattr(Granite, "gist", lambda encoder, text: passages.append(text) or gist(encoder, text))
    Student(STARTER).decide([request(*page) for page in (USEFUL | JUNK).items()])
    assert 0 < len(passages) == len(set(passages)) < len(USEFUL | JUNK)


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

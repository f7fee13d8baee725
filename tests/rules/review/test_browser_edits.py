"""What can happen to an edit, and to a request, in headless Chromium."""

import threading

from playwright.sync_api import expect
from sqlalchemy import delete

from rules.review import accounts
from rules.store.review_tables import BrowserSession
from rules.store.tables import Audit
from tests.rules.review.browsing import open_page, press, scrolls_sideways, signed_in_page, site
from tests.rules.review.desk import EXCEPTION, FIRST, GOOD, SECOND, WIDER, open_desk

PROPOSAL = f"/proposals/{EXCEPTION}"


def click(page, name):
    """On a link or a button that leads to another page."""
    with page.expect_event("load"):
        page.get_by_role("link", name=name).or_(page.get_by_role("button", name=name)).first.click()


def type_an_edit(page):
    for key in ("e", "Control+End"):
        page.keyboard.press(key)
    page.keyboard.type("# Mine.")
    return page.locator("#text").input_value()


def end_sessions(desk):
    with desk.engine.begin() as connection:
        connection.execute(delete(BrowserSession))


def test_behind_a_proxy_on_postgresql_an_edit_is_kept_until_it_is_saved(browser, postgres, tmp_path):
    with (
        open_desk(postgres, tmp_path / "rules") as desk,
        signed_in_page(browser, desk.queue, PROPOSAL, by_proxy=True) as page,
    ):
        editor, draft = page.locator("#text"), type_an_edit(page)
        for name in ("Show more", "Replay again"):
            click(page, name)
            expect(editor).to_be_visible()
            assert editor.input_value() == draft

        end_sessions(desk)
        click(page, "Save and replay")
        assert page.get_by_label("What you typed").input_value() == draft
        click(page, "Back to the page")

        desk.edit(EXCEPTION, "Builds", "Nightly", SECOND)
        click(page, "Save and replay")
        expect(page.get_by_role("alert")).to_contain_text("has changed since you read it")
        page.reload()
        assert (page.get_by_role("alert").count(), editor.input_value()) == (0, draft)
        assert page.url == f"{page.access.url}{PROPOSAL}?show=lost"
        desk.edit(EXCEPTION, "Nightly", "Weekly", SECOND)
        page.reload()
        expect(page.locator("#overtaken")).to_be_visible()

        click(page, "Save and replay")
        expect(editor).to_be_hidden()
        later = type_an_edit(page)
        desk.approve(EXCEPTION, SECOND)
        page.reload()
        assert page.get_by_label("cannot be saved").input_value() == later
        click(page, "Discard the edit")
        expect(editor).to_be_hidden()
        assert any(b"# Mine." in text for text in desk.files().values())
        assert ("lead", "proxy") in [(record["reviewer"], record["via"]) for record in desk.view(EXCEPTION)["history"]]


def test_on_a_phone_an_edit_outlasts_the_sign_in_and_its_mistake_is_in_view(browser, desk):
    with desk.queue.deciding() as db:
        token = accounts.add_account(db, "security", FIRST)
        rule = {"rule_id": "team.upload", "alerts": 1200, "judged": 3, "false_alarms": 2, "precision": 0.3}
        counts = {"actions": 6, "labelled": 4, "not_judged": 0, "model": None, "misses": {"found": 2}}
        db.get(Audit, 1).report = counts | {"rules": [rule | {"interval": [0.1, 0.9]}]}
        db.commit()

    def sign_in():
        page.get_by_label("Your token").fill(token)
        click(page, "Sign in")

    with site(desk.queue) as access, browser.new_context(viewport={"width": 320, "height": 600}) as context:
        page = open_page(context, access.url + PROPOSAL)
        sign_in()
        page.keyboard.press("e")
        page.keyboard.insert_text("# A long comment that takes more than one row.\n" * 30)
        page.keyboard.press("Control+End")
        page.keyboard.type("  expires: soon")
        draft = page.locator("#text").input_value()
        end_sessions(desk)
        press(page, "Control+Enter")
        sign_in()
        click(page, "Save and replay")

        line = draft.split("\n").index("  expires: soon") + 1
        expect(page.get_by_role("alert")).to_contain_text(f"line {line}, column 12")
        expect(page.locator("#caret")).to_have_text(f"Line {line}, column 12")
        for element in (page.get_by_role("alert"), page.locator(".editor mark")):
            expect(element).to_be_in_viewport()
        assert page.locator("#text").evaluate("text => text.scrollHeight == text.clientHeight")
        assert not scrolls_sideways(page)

        desk.approve(EXCEPTION)
        for path, words in [("/", "td:first-child"), ("/history", "li strong:last-of-type")]:
            page.goto(access.url + path)
            box = page.locator(words, has_text="team.upload").bounding_box()
            assert box["width"] > box["height"] and not scrolls_sideways(page)
        assert not page.complaints


def test_after_a_slow_request_is_stopped_the_page_works(browser, desk, monkeypatch):
    arrived, released = threading.Event(), threading.Event()
    monkeypatch.setattr(desk.queue, "replay", lambda *_: (arrived.set(), released.wait(120)))
    with signed_in_page(browser, desk.queue, PROPOSAL) as page:
        devtools = page.context.new_cdp_session(page)
        page.get_by_role("button", name="Replay again").click(no_wait_after=True)
        assert arrived.wait(60)
        devtools.send("Page.stopLoading")
        released.set()
        expect(page.locator("body")).to_have_css("opacity", "1")
        press(page, "a", "Enter")
        assert not desk.alerts(GOOD)

        press(page, "j", "t", "Enter")
        expect(page.get_by_role("link", name="Roll the fix back")).to_be_in_viewport()
        assert "No alert labelled true is lost" not in page.locator(".gates").inner_text()
        click(page, f"Roll back proposal {EXCEPTION}")
        assert desk.alerts(GOOD)
        press(page, "u", "Enter")
        assert page.locator(".heading .tag").inner_text() == "Refused"


def test_a_note_is_edited_into_a_fix_whose_dangerous_examples_are_overruled(browser, desk):
    with signed_in_page(browser, desk.queue, f"/proposals/{desk.note()}") as page:
        assert page.locator("#clause pre, #groups pre").all_inner_texts() == ['c.name == "scp"', GOOD]
        page.locator("#text").fill(page.locator("#text").input_value().replace(*WIDER))
        press(page, "Control+Enter")
        assert page.locator(".preview h2").all_inner_texts() == ["Will stop alerting", "Still alerts"]
        assert page.get_by_role("button", name="Approve").count() == 0
        example = page.locator("#dangers pre").first.inner_text()
        page.locator("#dangers").get_by_role("checkbox").first.check()
        page.locator("#dangers").get_by_label("Reason").fill("Our own server")
        press(page, "Enter")
        assert page.locator("#dangers .tag").all_inner_texts() == ["Overruled"]
        press(page, "h")
        entry = page.locator(".history li").first.inner_text()
        assert all(words in entry for words in ("Overruled", "Exception to team.upload", example, "Our own server"))

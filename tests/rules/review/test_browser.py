"""The whole flow, in headless Chromium against `tamis review serve`."""

from playwright.sync_api import expect

from rules.review import accounts
from tests.rules.review.browsing import open_page, press
from tests.rules.review.desk import BAD, CLAUSE, EXCEPTION, FIRST, GOOD, serving


def test_a_reviewer_works_through_the_queue_by_keyboard(browser, desk):
    original = desk.files()
    with serving("--db", desk.place, "--reviewer", "lead") as link:
        page = open_page(browser, link)
        status = page.locator(".heading .tag")
        assert "token" not in page.url
        page.keyboard.press("?")
        expect(page.locator("#keys")).to_be_visible()
        press(page, "Escape", "j", "j", "k", "Enter")
        assert page.locator("h1").inner_text() == "Exception to team.upload"
        assert "P(needs review) 0.04" in page.locator("#lost").inner_text()
        bars = page.locator("svg rect title").all_text_contents()
        assert bars[:2] == ["2027-01-03, before: 1", "2027-01-03, after: 0"]

        assert page.title() == f"Proposal {EXCEPTION} · Tamis"
        assert page.locator("main :is(script, img, b)").count() == 0
        assert r"</script><img src=x> {{ 7*7 }} \x1b[2J\x9b\u202e\x00" in page.locator("#evidence").inner_text()

        press(page, "j", "t", "Enter")
        assert (status.inner_text(), page.get_by_role("button", name="Approve").count()) == ("Refused", 0)
        expect(page.locator("#lost .example").first).to_be_focused()
        press(page, "f", "Enter")
        assert status.inner_text() == "Pending"

        page.keyboard.press("e")
        page.keyboard.press("Control+End")
        page.keyboard.type("  expires: 2999-01-01")
        for key in ("Escape", "a", "Enter", "e"):  # It asks about the unsaved edit, and Playwright answers no.
            page.keyboard.press(key)
        press(page, "Control+Enter")
        assert "  expires: 2999-01-01" in page.locator(".diff").first.inner_text()

        page.keyboard.press("a")
        assert desk.view(EXCEPTION)["status"] == "pending"
        press(page, "Enter")
        assert (status.inner_text(), desk.alerts(GOOD), desk.alerts(BAD)) == ("Approved", False, True)

        press(page, "n")
        assert "has changed this rule" in page.locator(".decide").inner_text()
        press(page, "p", "Enter")
        page.keyboard.press("r")
        page.keyboard.type("a bad prefix")
        press(page, "Enter")
        assert (status.inner_text(), desk.view(CLAUSE)["history"][-1]["reason"]) == ("Rejected", "a bad prefix")

        press(page, "h")
        page.get_by_role("link", name=f"proposal {EXCEPTION}").first.click()
        page.wait_for_url(f"**/proposals/{EXCEPTION}")
        press(page, "b", "Enter")
        assert (status.inner_text(), desk.files()) == ("Rolled back", original)
        assert {each["reviewer"] for each in desk.view(EXCEPTION)["history"]} == {"lead"}
        assert not page.complaints
        assert all(url.startswith(link.partition("sign-in")[0]) for url in page.fetched)
        page.close()


def test_with_an_account_a_phone_and_no_script_a_lapsed_approval_is_replayed(browser, desk):
    with desk.queue.deciding() as db:
        token = accounts.add_account(db, "security", FIRST)
    with serving("--db", desk.place) as url:
        page = open_page(browser, url, java_script_enabled=False, viewport={"width": 390, "height": 800})
        page.get_by_label("Your token").fill(token)
        page.get_by_role("button", name="Sign in").click()
        page.locator(".proposal").first.click()
        page.wait_for_url(f"**/proposals/{EXCEPTION}")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        desk.log("later", GOOD)
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_role("alert")).to_contain_text("the history changed")
        page.get_by_role("button", name="Replay again").click()
        expect(page.locator("#lost h2")).to_have_text("Alerts lost 3")
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_role("status")).to_contain_text("Approved by security")
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Your token")).to_be_visible()
        page.close()

"""The labelling and findings pages, in headless Chromium."""

from playwright.sync_api import expect

from tests.rules.audit.audits import fires
from tests.rules.review.browsing import press, scrolls_sideways, signed_in_page
from tests.rules.review.samples import BUILDS, DANGEROUS, ODD, open_sampled


def assert_text_stays_text_and_fits(page):
    assert page.locator("main :is(script, img)").count() == 0
    assert r"</script><img src=x> {{ 7*7 }} \x1b[2J\x9b\u202e\x00" in page.locator("main").inner_text()
    for width in (320, 390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert not scrolls_sideways(page)


def test_from_no_labels_to_an_approved_fix_by_keyboard(browser, tmp_path, postgres):
    with open_sampled(tmp_path, postgres) as site, signed_in_page(browser, site.queue, by_proxy=True) as page:
        press(page, "l")
        assert page.locator(".action > pre").all_inner_texts() == [ODD, *BUILDS]
        assert page.locator(".action mark").first.inner_text() == "backups"
        page.keyboard.press("j")
        page.keyboard.press("o")
        expect(page.locator(".session li").first).to_be_visible()
        press(page, "t")
        assert site.labelled() == {ODD: True}
        press(page, "j", "Escape", "f")
        press(page, "f")
        assert site.labelled()[DANGEROUS] is False
        press(page, "u")
        assert site.labelled() == {ODD: True} | dict.fromkeys(BUILDS, False)
        press(page, "t")
        assert "7 of 16 actions" in page.locator("#progress").inner_text()
        assert "Precision between" in page.locator(".choices").inner_text()
        assert_text_stays_text_and_fits(page)

        press(page, "p")
        press(page, "t")  # The page works while fixes are proposed.
        assert "Precision 38%" in page.locator(".choices").inner_text()
        page.get_by_role("link", name="Review 1 fix").click()
        page.locator(".proposal").click()
        page.get_by_role("button", name="Approve").click()
        expect(page.locator("main")).to_contain_text("Approved by lead")
        assert [fires(site.rules, command) for command in (BUILDS[0], ODD, DANGEROUS)] == [False, True, True]


def test_a_key_labels_nothing_that_was_not_in_view(browser, tmp_path):
    window = {"width": 1280, "height": 400}
    with open_sampled(tmp_path) as site, signed_in_page(browser, site.queue, "/labelling", viewport=window) as page:
        page.keyboard.press("f")
        assert page.evaluate("scrollY") > 0 and site.labelled() == {}
        with page.expect_event("load"):
            page.keyboard.down("f")
        page.keyboard.down("f")  # Still held, on the next group.
        page.keyboard.up("f")
        press(page, "i")
        assert site.labelled() == dict.fromkeys([ODD, *BUILDS], False)


def test_findings_are_filtered_and_open_in_their_session(browser, tmp_path):
    with open_sampled(tmp_path) as site, signed_in_page(browser, site.queue, "/findings") as page:
        assert page.locator(".sitting").count() == 8
        assert_text_stays_text_and_fits(page)
        page.get_by_label("From").fill("2020-01-06T00:00")
        page.get_by_label("Before").fill("2020-01-08T00:00")
        press(page, "Enter")
        assert page.locator(".step pre").all_inner_texts() == [DANGEROUS, ODD]
        press(page, "j", "Enter")
        assert page.locator(".step pre").all_inner_texts()[1:] == ["ls", DANGEROUS]
        expect(page.locator("#this")).to_be_focused()
        press(page, "t")
        assert "Needs review by lead" in page.locator("#this").inner_text()
        assert site.labelled() == {DANGEROUS: True}
        assert_text_stays_text_and_fits(page)

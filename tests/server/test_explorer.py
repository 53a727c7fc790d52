"""The explorer in headless Chromium."""

import pytest
from helpers import HOSTILE, QUIET_CHROMIUM, hostile_model, serving, top
from playwright.sync_api import expect, sync_playwright

import kgcausal as kc

TOKEN = "a-token-for-these-tests"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def model():
    return hostile_model()


@pytest.fixture(scope="module")
def address(model, tmp_path_factory):
    model.save(file := tmp_path_factory.mktemp("served") / "m.kgc")
    with serving(file, "--token", TOKEN) as address:
        yield address


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET_CHROMIUM)


@pytest.fixture
def page(browser, address):
    """Signed in and showing user 7. No script may fail, and nothing may come from elsewhere."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda sent: sent.url.startswith(address) or faults.append(sent.url))
    page.goto(address)
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("#list li")).to_have_count(10)
    page.get_by_label("User", exact=True).fill("7")
    page.keyboard.press("Enter")
    settle(page)
    yield page
    assert not faults and not page.locator("img").count()
    page.close()


def settle(page):
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def listed(page):
    settle(page)
    return page.locator("#list li").evaluate_all("rows => rows.map(row => row.dataset.item)")


def test_applying_an_explanation_takes_the_item_out_of_the_list(page, model):
    before = top(model, "7", 10)
    why = next(why for why in kc.Explainer(model).explain_all("7") if why.found and why.rank > 1)
    assert listed(page) == before and HOSTILE in why.text
    page.locator("#list button").nth(why.rank - 1).click()
    expect(page.locator("#sentence")).to_have_text(why.text)
    expect(page.locator("#drawing svg")).to_be_visible()
    page.get_by_role("button", name="Apply these edits").click()
    assert listed(page) == top(model, "7", 10, why.edits) and why.item not in listed(page)
    expect(page.locator("#place")).to_have_text(f"Now at {why.new_rank}, out of the list")
    expect(page.locator(".switch input:not(:checked)")).to_have_count(len(why.edits))
    page.get_by_role("button", name="Undo all").click()
    assert listed(page) == before


def test_it_works_by_keyboard_at_phone_width(page, model):
    def tab_to(selector):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return page.evaluate("document.activeElement.removal")
        pytest.fail(f"Tab never reaches {selector}")

    page.set_viewport_size({"width": 360, "height": 740})
    tab_to("#list button")
    page.keyboard.press("Enter")
    settle(page)
    edits = []
    for selector in ("#attributes input", "#history input"):
        edits.append(tab_to(selector))
        page.keyboard.press("Space")
        assert listed(page) == top(model, "7", 10, edits)
    page.keyboard.press("Space")
    assert listed(page) == top(model, "7", 10, edits[:1])
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_why_not_an_unknown_user_the_audit_and_the_api_page(page, model, address):
    item = top(model, "7", 12)[-1]
    page.get_by_label("Why not", exact=True).fill(item)
    page.keyboard.press("Enter")
    page.locator("#found button").first.click()
    page.get_by_role("button", name="Apply these edits").click()
    assert item in listed(page)

    page.get_by_label("User", exact=True).fill("nobody")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("unknown user 'nobody'")

    page.get_by_role("button", name="Audit").click()
    expect(page.frame_locator("#report").locator("body")).to_contain_text("Items by popularity")
    page.goto(f"{address}docs")
    expect(page.get_by_role("heading", name="GET /api/explain")).to_be_visible()

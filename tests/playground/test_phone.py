"""The playground and `/docs`, as Chromium shows them on a small phone."""

import httpx
import pytest
from playwright.sync_api import expect

from tests.playground.proxy import behind_prefix

MARKUP = '<img src=x onerror="alert(1)"><b>bold</b>' + "W" * 80
MISFITS = """() => {
  const shown = (selector) =>
    [...document.querySelectorAll(selector)].filter((each) => each.checkVisibility());
  const box = (each) => each.getBoundingClientRect();
  const small = shown("button, summary, header a, select, input:not([type=checkbox])")
    .filter((each) => Math.min(box(each).width, box(each).height) < 44);
  const outside = shown(":is(.card, dialog) :is(dd, button, h2)")
    .filter((each) => box(each).right > box(each.closest(".deck, .card, dialog")).right);
  return [...small, ...outside].map((each) => each.outerHTML);
}"""
SIDEWAYS = """() => [...document.querySelectorAll("html, body *:not(pre)")]
  .filter((each) => each.matches("html") || /auto|scroll/.test(getComputedStyle(each).overflowX))
  .filter((each) => each.scrollWidth > each.clientWidth)
  .map((each) => each.id || each.tagName)"""


@pytest.fixture(scope="module")
def tab(browser):
    with browser.new_context(viewport={"width": 320, "height": 640}, has_touch=True) as context:
        yield context.new_page()


def test_results_come_into_view_markup_stays_text_and_nothing_scrolls_sideways(url, store, visit):
    store("odd", MARKUP, MARKUP)
    with visit(url) as ui:
        ui.refusals = {400}
        page, deck = ui.page, ui.page.get_by_role("group", name="Speech")
        ui.radio(f"{MARKUP} {MARKUP}").check()

        def compare(button, text):
            ui.field("Text").fill(text)
            ui.button(button).evaluate("(button) => button.scrollIntoView()")
            expect(deck).not_to_be_in_viewport()
            ui.button(button).click()

        for text, refusal in {" ": "Type something", "Привет": "Cyrillic"}.items():
            compare("Instant", text)
            expect(page.get_by_role("alert").filter(has_text=refusal)).to_be_in_viewport(ratio=1)
        compare("Instant", "It is said as мир in the old books of that far country.")
        expect(page.get_by_role("status").filter(has_text="мир")).to_be_in_viewport(ratio=1)
        for button, status in {"Recording": "as recorded", "Instant": "Done in"}.items():
            compare(button, f"Hello {MARKUP}")
            ui.says(status)
            expect(deck).to_be_in_viewport(ratio=1)

        page.get_by_text("How it will be read").click()
        expect(page.get_by_label("The reading")).to_contain_text("Hello")
        ui.button("Delete").click()
        expect(page.get_by_role("dialog", name=f"Delete “{MARKUP}”?")).to_be_visible()
        assert page.evaluate(MISFITS) == page.evaluate(SIDEWAYS) == []
        ui.answer("Cancel")

        page.emulate_media(color_scheme="dark")
        ui.load_clip(f"{MARKUP}.wav")
        ui.save_voice(MARKUP + "/")
        ui.warns("cannot be a name")
        assert page.evaluate(MISFITS) == page.evaluate(SIDEWAYS) == []
        expect(page.locator("main img, b:text-is('bold')")).to_have_count(0)


def test_the_docs_describe_every_route_and_reply_and_lead_back(url, visit):
    paths = httpx.get(f"{url}/docs/json", trust_env=False).json()["paths"]
    with behind_prefix(url, "/speech") as proxied, visit(proxied) as ui:
        page = ui.ready().page
        page.goto(f"{proxied}/docs#post-v1-tts")
        expect(page.get_by_text("Authorization: Bearer KEY")).to_be_visible()
        speech = page.locator("#post-v1-tts")
        expect(speech.get_by_role("term").filter(has_text="reference_id")).to_be_visible()
        speech.get_by_role("link", name="ErrorReply").first.click()
        expect(page.locator("#ErrorReply").get_by_text("detail", exact=True)).to_be_visible()

        routes = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
        assert routes <= set(page.locator("summary > code").all_text_contents())
        page.locator("details").evaluate_all("all => all.forEach((each) => (each.open = true))")
        assert page.evaluate(SIDEWAYS) == []
        notes = page.locator("h3:text-is('Replies') + dl > div > dt small").all_text_contents()
        assert "application/msgpack" in notes
        assert not [note for note in notes if "object" in note]

        page.locator("#ErrorReply").scroll_into_view_if_needed()
        expect(page.get_by_role("link", name="Playground")).to_be_in_viewport()
        page.get_by_role("link", name="Playground").click()
        ui.ready()

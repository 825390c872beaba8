"""`/docs`, as Chromium shows it."""

import httpx
from playwright.sync_api import expect

from tests.playground.proxy import behind_prefix


def test_the_page_shows_every_route_on_a_phone_and_leads_back(url, visit):
    paths = httpx.get(f"{url}/docs/json", trust_env=False).json()["paths"]
    phone = {"width": 320, "height": 640}
    with behind_prefix(url, "/speech") as proxied, visit(proxied, viewport=phone) as ui:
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
        assert page.evaluate("document.documentElement.scrollWidth") == phone["width"]

        page.get_by_role("link", name="Playground").click()
        ui.ready()

"""Every link within the manual leads somewhere."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def prose(page):
    return re.sub(r"```.*?```|^    .*?$", "", page.read_text("utf-8"), flags=re.DOTALL | re.M)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    targets = re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`]*`", "", prose(page)))
    return [target for target in targets if "://" not in target]


def leads_somewhere(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_link_has_its_page_and_heading():
    found = [(link, page) for page in PAGES for link in links(page)]
    assert found
    assert [(link, page.name) for link, page in found if not leads_somewhere(link, page)] == []


def test_every_page_is_in_an_index():
    indexes = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "docs/README.md"]
    listed = {index.parent / link for index in indexes[1:] for link in links(index)}
    assert [page for page in ROOT.glob("docs/**/*.md") if page not in {*listed, *indexes}] == []

"""The manual's links."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)


def links(page):
    """(file, anchor) of those within the repository."""
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / name).resolve() if name else page, anchor) for name, anchor in targets]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.M)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_link_leads_to_a_file_and_its_heading():
    found = [(page.name, *link) for page in PAGES for link in links(page)]
    assert not [(name, file, to) for name, file, to in found if not file.exists() or (to and to not in anchors(file))]


def test_the_readme_links_every_page():
    assert {page.resolve() for page in PAGES[1:]} <= {file for file, _ in links(PAGES[0])}

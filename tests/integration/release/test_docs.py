"""The links, anchors, paths and messages that the Markdown files cite all exist."""

import functools
import os
import re
from pathlib import Path

import pytest

from tests.support.common import ROOT

SOURCE_FOLDERS = r"bench|client|cmake|core|deploy|docs|examples|proto|scripts|server|tests|\.ci"
REPOSITORY_PATH = re.compile(rf"(?<![\w/.:-])(?:\./)?((?:{SOURCE_FOLDERS})/[\w./*-]*)")
FENCED_BLOCK = re.compile(r"^ *```.*?^ *```", re.M | re.S)
CODE_SPAN = re.compile(r"`([^`]+)`")


@functools.cache
def source_files():
    files = [path for path in ROOT.iterdir() if path.is_file()]
    for top in filter(re.compile(SOURCE_FOLDERS).fullmatch, os.listdir(ROOT)):
        for folder, subfolders, names in os.walk(ROOT / top):
            subfolders[:] = [x for x in subfolders if x != "build" and x[0] not in "._"]
            files += [Path(folder, name) for name in names]
    return sorted(files)


PAGES = [path for path in source_files() if path.suffix == ".md"]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda path: str(path.relative_to(ROOT)))


def prose_of(page):
    return FENCED_BLOCK.sub("", page.read_text())


@functools.cache
def anchors_of(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", CODE_SPAN.sub("code", prose_of(page)))
    return [target for target in targets if "://" not in target]


def exists(folder, path):
    """A path may have wildcards, or be the stem of a header and its source file."""
    # A word in capitals is a placeholder, as in tests/fixtures/release-VERSION/.
    pattern = re.sub(r"\b[A-Z]{4,}\b", "*", path).rstrip("/.")
    found = [*folder.glob(pattern), *folder.glob(pattern + ".*")]
    # A move can leave an empty folder behind, which a fresh checkout would not have.
    return any(x.is_file() or any(x.iterdir()) for x in found)


@each_page
def test_links_and_anchors_exist(page):
    broken = []
    for link in links_of(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert broken == []


@each_page
def test_repository_paths_exist(page):
    """A folder's own README may also give paths from that folder."""
    code = FENCED_BLOCK.findall(page.read_text()) + CODE_SPAN.findall(prose_of(page))
    paths = REPOSITORY_PATH.findall("\n".join(code))
    assert [x for x in paths if not exists(ROOT, x) and not exists(page.parent, x)] == []


def test_readme_lists_every_page():
    listed = {ROOT / link for link in links_of(ROOT / "README.md")}
    assert set(ROOT.glob("docs/*.md")) - listed == set()


def test_troubleshooting_quotes_real_messages():
    files = [
        path
        for path in source_files()
        if path.suffix in (".cc", ".h", ".sh", ".txt") and not path.is_relative_to(ROOT / "tests")
    ]
    # Joins the string literals that a long message is split into.
    source = re.sub(r'",?\s+"', "", "\n".join(path.read_text() for path in files))
    cells = re.findall(r"^\| (`.*?`) \|", (ROOT / "docs/troubleshooting.md").read_text(), re.M)
    messages = CODE_SPAN.findall(" ".join(cells))
    assert len(messages) > 20
    parts = [part.strip() for message in messages for part in message.split("...")]
    assert [part for part in parts if part not in source] == []

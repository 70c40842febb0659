"""What the pages point to exists: files, headings, commands and options."""

import re
import shlex
from collections import Counter
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest
from pages import PAGES, ROOT, blocks, spans, tokens

from rainband.actors.console.cli import rainband

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def anchors(page):
    """As GitHub makes them."""
    seen = Counter()
    for opening, heading in pairwise(tokens(page)):
        if opening.type == "heading_open":
            title = "".join(span.content for span in heading.children)
            slug = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            yield f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1


def links(page):
    for span in spans(page, "link_open", "image"):
        url = urlsplit(span.attrs.get("href") or span.attrs["src"])
        if not url.scheme:
            yield (page.parent / unquote(url.path)).resolve() if url.path else page, url.fragment


@each_page
def test_links_resolve(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target.name} has no #{anchor}"


def test_the_readme_links_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) <= {readme, *(target for target, _ in links(readme))}


@each_page
def test_commands_exist(page):
    scripts = [block.text for block in blocks(page) if block.language == "sh"]
    for line in "".join(scripts).replace("\\\n", "").splitlines():
        match shlex.split(line, comments=True):
            case ["rainband", name, *arguments]:
                rainband.commands[name].make_context(name, arguments)
            case [program, *_] if "/" in program:
                assert (ROOT / program).is_file()


@each_page
def test_options_in_prose_exist(page):
    for span in spans(page, "code_inline"):
        if found := re.match(r"rainband ([a-z]+)(.*?)(-- |$)", span.content):
            known = {name for option in rainband.commands[found[1]].params for name in option.opts}
            assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", found[2])) <= known, span.content

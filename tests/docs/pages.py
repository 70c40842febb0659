"""The manual's pages, parsed."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]


@dataclass
class Block:
    language: str
    text: str
    line: int
    file: str | None  # from "Save this as `name`" in the paragraph before
    shown: str | None = None  # from a `text` block after it


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def spans(page, *kinds):
    return [span for token in tokens(page) for span in token.children or () if span.type in kinds]


def blocks(page):
    found, prose = [], ""
    for token in tokens(page):
        if token.type == "inline":
            prose = token.content
        elif token.type == "fence" and token.info == "text" and found:
            found[-1].shown = (found[-1].shown or "") + token.content
        elif token.type in ("fence", "code_block"):
            file = re.search(r"Save\s+this\s+as\s+`(.+?)`", prose)
            found.append(Block(token.info, token.content, token.map[0] + 1, file and file[1]))
            prose = ""
    return found

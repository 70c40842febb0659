"""Runs the code of every page."""

import ast
import contextlib
import sys

import pytest
from pages import PAGES, blocks
from reader import Reader, forget_modules, run_a_while
from scenes import NEED_RAY, NEED_SERVERS, SCENES, Scene

import rainband.actors
from rainband.actors import Simulation, simulate
from rainband.actors.collect import CollectSink
from rainband.topology import Topology


def build(topology, *, collect=()):
    """Makes every check that `run` makes before it starts."""
    CollectSink(collect).compile(topology)


@pytest.fixture
def unrun(monkeypatch):
    """The topologies that have been made, but given to no engine."""
    found = {}
    make, freeze = Topology.__init__, Topology._compile

    def made(topology, *args, **settings):
        make(topology, *args, **settings)
        found[id(topology)] = topology

    def frozen(topology, *args, **settings):
        found.pop(id(topology), None)
        return freeze(topology, *args, **settings)

    monkeypatch.setattr(Topology, "__init__", made)
    monkeypatch.setattr(Topology, "_compile", frozen)
    return found


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "argv", sys.argv[:1])
    yield
    forget_modules()


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=[pytest.mark.ray] * (page.stem in NEED_RAY))
        for page in PAGES
        if any(block.language in ("python", "yaml") or block.shown for block in blocks(page))
    ],
)
def test_the_code_runs(page, unrun, request, monkeypatch, capsys):
    can_run = page.stem not in NEED_SERVERS
    monkeypatch.setattr(rainband.actors, "run", simulate if can_run else build)
    if page.stem in NEED_RAY:
        shared = contextlib.nullcontext(request.getfixturevalue("cluster"))
        monkeypatch.setattr(rainband.actors, "LocalCluster", lambda nodes=1: shared)
    else:
        monkeypatch.setattr(rainband.actors, "start", Simulation)

    scene = Scene(request)
    with SCENES.get(page.stem, contextlib.nullcontext)(scene):
        reader = Reader(page, scene.names, capsys)
        for block in blocks(page):
            reader.follow(block)
    for topology in list(unrun.values()):
        (run_a_while if can_run else build)(topology)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_no_code_escapes_under_another_label(page):
    for block in blocks(page):
        assert block.language in ("python", "yaml", "sh", "csv", "sql", ""), block
        if not block.language:  # which is for drawings
            with pytest.raises(SyntaxError):
                ast.parse(block.text)


def test_wrong_output_is_noticed(tmp_path, capsys):
    page = tmp_path / "page.md"
    page.write_text("```python\nprint(1 + 1)\n```\n\nIt prints:\n\n```text\n3\n```\n")
    (block,) = blocks(page)
    with pytest.raises(AssertionError, match=r"page\.md:1"):
        Reader(page, {}, capsys).follow(block)

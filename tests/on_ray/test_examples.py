"""Runs each example as a script, on the shared cluster."""

import importlib.util
import os
import runpy
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.ray, pytest.mark.slow, pytest.mark.usefixtures("cluster")]

EXAMPLES = Path(__file__).parents[2] / "scripts" / "examples"


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run


@pytest.mark.long
def test_alerts(example):
    assert example("alerts") == [
        "2026-01-01 09:04:30 '/checkout': 33% errors",
        "2026-01-01 09:05:00 '/checkout': 33% errors",
        "0 unreadable line(s)",
    ]


@pytest.mark.long
def test_payments(example):
    unpaid = sorted([7, *range(0, 100, 10)])
    paid = sum(10 + n for n in range(100) if n not in unpaid)
    assert example("payments") == [f"unpaid: {unpaid}", f"paid in time: {paid}"]


def test_sessions(example):
    assert example("sessions") == [
        "user-1 at 09:00: 3 click(s), / to /checkout",
        "user-2 at 09:02: 1 click(s), /prices to /prices",
        "user-2 at 09:50: 2 click(s), /docs to /",
    ]


@pytest.mark.long
def test_trending(example):
    printed = example("trending")
    assert "00:05 rain (300)" in printed and "00:13 hail (180) wind (120)" in printed


@pytest.mark.long
def test_embeddings(example):
    model = Path(sys.prefix, "models", "minilm")
    if not (model / "onnx").exists() or not importlib.util.find_spec("onnxruntime"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs scripts/servers/model")
    printed = example("embeddings", "--model", model, "--question", "How is bread made?")
    assert len(printed) == 3 and "Knead the dough" in printed[0]

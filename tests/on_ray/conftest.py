"""Fixtures for the tests of the page. They import what is slow only when they are used."""

import os
import shutil

import pytest
from browsing import PATIENCE, tab


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect
    from web import chromium

    if not shutil.which("chromium"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium")
    expect.set_options(timeout=PATIENCE)
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    with tab(browser) as opened:
        yield opened


@pytest.fixture
def recordings():
    from web import Recordings

    with Recordings() as shown:
        yield shown


@pytest.fixture
def port(recordings):
    from web import server

    with server() as listening:
        yield listening

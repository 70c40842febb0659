"""What the tests of the page share."""

import contextlib
from urllib.parse import quote

from parts import Quiet
from stepping import Stepped

from rainband.topology import Topology

PATIENCE = 60_000  # ms


def address(port, name=None):
    return f"http://127.0.0.1:{port}/" + (f"#topology={quote(name, safe='')}" if name else "")


@contextlib.contextmanager
def tab(browser):
    """By its end, it must have kept to its own origin, and no script may have gone wrong."""
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(PATIENCE)
        page, faults, origins = context.new_page(), [], set()
        page.on("request", lambda request: origins.add(request.url.split("/")[2]))
        page.on("pageerror", lambda error: faults.append(error.stack))

        def heard(message):  # Chromium logs each refusal by the API, which some tests ask for
            url = message.location["url"]
            is_refusal = "Failed to load" in message.text and "/api/" in url
            is_refusal |= "CONNECTION_REFUSED" in message.text and url.endswith("/icon.svg")
            if message.type in ("error", "warning") and not is_refusal:
                faults.append((message.text, url))

        page.on("console", heard)
        yield page
        assert faults == [], faults
        assert origins == {page.url.split("/")[2]}
        assert page.evaluate("window.ran") is None


def after(seconds, topology):
    """Its status by then, or at its end."""
    with Stepped(topology) as run:
        return run.advance(seconds)


def quiet(name):
    topology = Topology(name)
    topology.spout("quiet", Quiet())
    return topology


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def state(page):
    return page.locator("#title .state")


def poll(page):
    """Has the page ask at once, instead of within a second."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def polls(page, count=2):
    """Has the page ask that often, and so draw the answer before the last."""
    for _ in range(count):
        with page.expect_event("requestfinished", lambda request: "/logs" in request.url):
            poll(page)


def set_hidden(page, hidden):
    page.evaluate(
        "(value) => void Object.defineProperty(document, 'hidden', { value, configurable: true })",
        hidden,
    )
    poll(page)

"""The page, in a real browser: against a topology on Ray, and against runs in the simulator."""

import http.server
import itertools
import re
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from browsing import address, after, button, polls, quiet, state, tab
from parts import Do, Endless, numbers
from playwright.sync_api import expect
from ports import free_ports
from stepping import Stepped
from web import server

from rainband.actors import submit
from rainband.actors.console.commands.loading import load
from rainband.actors.simulation.clock import EPOCH
from rainband.topology import Auto, Topology, agg

MARKUP = "<img src=x onerror=window.ran=1><script>window.ran=1</script>"
ODD = 'a/b #1 "c" <i>&token=%2F+?'
RATE = re.compile(r"^[1-9][\d.]*k?/s$")


@pytest.mark.ray
@pytest.mark.slow
class TestABusyTopology:
    """They share it and one tab, and the last kills it."""

    @pytest.fixture(scope="class")
    @classmethod
    def folder(cls, tmp_path_factory):
        return tmp_path_factory.mktemp("busy")

    @pytest.fixture(scope="class")
    @classmethod
    def busy(cls, cluster, folder):
        def check(bolt, tup):
            bolt.metrics.counter("seen", kind=MARKUP).inc()
            if tup.n == 0:
                print(MARKUP)
            if tup.n % 100 == 0:
                raise ValueError(f"{MARKUP} {tup.n}")
            bolt.emit([tup.n, MARKUP * 20])

        topology = Topology(ODD, checkpoints=folder / "checkpoints", max_pending=400)
        source = topology.spout("source", Endless())
        checked = topology.bolt(MARKUP, Do(check, outputs=["n", MARKUP]), inputs=source)
        slow = Do(lambda bolt, tup: time.sleep(0.002))
        topology.bolt("slow", slow, inputs=[checked, checked.errors])
        source.map(lambda tup: "ab", outputs="word", name="spell").filter(bool, name="keep")
        with submit(topology) as handle:
            yield handle
            if not handle.status().is_over:
                handle.kill(drain=False)

    @pytest.fixture(scope="class")
    @classmethod
    def port(cls, cluster):
        with server() as listening:
            yield listening

    @pytest.fixture(scope="class")
    @classmethod
    def page(cls, browser, port, busy):
        with tab(browser) as opened:
            opened.goto(address(port, ODD))
            expect(opened.locator("#title h1")).to_have_text(ODD)
            yield opened

    def test_the_graph_has_rates_backpressure_and_the_bottleneck(self, page):
        expect(page.locator(".step")).to_have_count(4)
        expect(page.locator(".edge:not(.errors) .rate")).to_have_text([RATE] * 3)
        expect(page.locator(".edge.errors")).to_contain_text("errors")
        expect(page.locator(".edge.pressed .wait").first).to_have_text(re.compile(r"blocked \d+%"))
        expect(page.locator(".step.bottleneck .name")).to_have_text("slow")
        expect(page.locator(".step.bottleneck .tag")).to_have_text("Bottleneck")
        expect(page.locator("#verdict")).to_contain_text("'slow' is the bottleneck")
        expect(page.locator("#verdict")).to_contain_text("Give it more tasks")

    def test_the_tables_say_where_tasks_are_and_what_they_count(self, page, busy):
        slots = busy.assignment()
        expect(page.locator("#tasks tbody tr")).to_have_count(4)
        for row, (id, slot) in zip(
            page.locator("#tasks tbody tr").all(), sorted(slots.items()), strict=True
        ):
            cells = [str(id), slot.component, slot.node[:8], f"{slot.host}:{slot.port}"]
            assert row.locator("td").all_text_contents()[:4] == cells
        counted = [MARKUP, "seen", f"kind={MARKUP}", re.compile(r"^[1-9][\d,]*$")]
        expect(page.locator("#metrics td")).to_have_text(counted)

    def test_charts_follow_the_chosen_step_and_give_values(self, page):
        page.get_by_role("button", name=re.compile("^slow")).press("Enter")
        expect(page.locator("#execute-step")).to_have_value("slow")
        latency = re.compile(r"^[\d.]+ (µs|ms|s)$")
        expect(page.locator("#execute .reading b")).to_have_text([latency, latency])
        expect(page.locator("#throughput .reading b").first).to_have_text(RATE)
        expect(page.locator("#throughput .series").first).to_have_attribute("d", re.compile("L"))
        expect(page.locator("#throughput .levels text").last).to_have_text(RATE)
        expect(page.locator("#complete-step")).to_have_value("source")
        expect(page.locator("#complete .levels text").last).to_have_text(latency)
        page.locator("#throughput").hover()
        expect(page.locator("#throughput time")).to_have_text(re.compile(r"^\d\d:\d\d:\d\d$"))
        page.locator("#execute").press("ArrowLeft")
        expect(page.locator("#execute .cursor")).to_have_count(1)

    def test_errors_and_logs_are_text_and_stay_as_they_are_being_read(self, page):
        expect(page.locator("#log")).to_contain_text(MARKUP)
        summary, traceback = page.locator("#errors summary"), page.locator("#errors pre")
        expect(summary).to_contain_text(f"ValueError: {MARKUP}")
        summary.click()
        expect(traceback).to_contain_text("in check")
        traceback.select_text()
        summary.focus()
        selected = page.evaluate("getSelection().toString()")
        polls(page)
        expect(traceback).to_be_visible()
        expect(summary).to_be_focused()
        assert MARKUP in selected and page.evaluate("getSelection().toString()") == selected
        assert page.locator("main img, main script").count() == 0

    def test_a_stream_is_sampled_only_when_asked_for(self, page):
        asked = []
        page.on("request", lambda request: "/sample" in request.url and asked.append(request))
        page.locator("#stream").select_option(MARKUP)
        polls(page)
        assert not asked
        button(page, "Start sampling").click()
        expect(page.locator("#sample th")).to_have_text(["n", MARKUP])
        expect(page.locator("#sample td").nth(1)).to_contain_text(MARKUP)
        assert page.locator("main img, main script").count() == 0
        button(page, "Stop sampling").click()
        polls(page, 1)
        asked.clear()
        polls(page, 1)
        assert not asked

    def test_a_fused_step_is_drawn_and_sampled_by_name(self, page):
        expect(page.locator(".step .fused")).to_contain_text("spell")
        page.locator("#stream").select_option("spell")
        button(page, "Start sampling").click()
        expect(page.locator("#sample td").first).to_have_text("ab")
        button(page, "Stop sampling").click()

    def test_it_fits_a_phone(self, page):
        page.set_viewport_size({"width": 360, "height": 740})
        expect(page.locator("#errors summary")).to_be_visible()
        page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")
        page.set_viewport_size({"width": 1280, "height": 900})

    def test_another_site_can_neither_read_nor_drive_it(self, page, port, busy):
        class Blank(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200)
                self.send_header("Content-Type", "text/html")
                self.end_headers()

        attempts = """async (url) => {
            const post = { method: "POST", body: "{}" };
            const json = { ...post, headers: { "Content-Type": "application/json" } };
            const tries = [
                fetch(url),
                fetch(url, { mode: "no-cors" }),
                fetch(`${url}/deactivate`, json),
                fetch(`${url}/deactivate`, { ...post, mode: "no-cors" }),
                fetch(`${url}/kill`, { method: "POST", mode: "no-cors" }),
            ];
            return Promise.all(tries.map((one) => one.then((r) => r.text(), () => "")));
        }"""
        url = f"{address(port)}api/topologies/{quote(ODD, safe='')}"
        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Blank) as other:
            threading.Thread(target=other.serve_forever, args=[0.01], daemon=True).start()
            try:
                visitor = page.context.new_page()
                visitor.goto(f"http://127.0.0.1:{other.server_port}/")
                assert visitor.evaluate(attempts, url) == [""] * 5
                visitor.close()
            finally:
                other.shutdown()
        assert busy.status().state == "running"
        assert page.request.get(url).json()["name"] == ODD  # so the URL was right

    def test_the_buttons(self, page, busy, folder):
        button(page, "Pause").click()
        expect(state(page)).to_have_text("paused")
        assert busy.status().state == "paused"
        button(page, "Resume").click()
        expect(state(page)).to_have_text("running")

        button(page, "Rebalance…").click()
        page.get_by_role("spinbutton", name="slow").fill("70000")
        button(page, "Rebalance").click()
        expect(page.locator("#dialog-error")).to_contain_text("ask for fewer")
        page.get_by_role("spinbutton", name="slow").fill("2")
        button(page, "Rebalance").click()
        expect(page.locator("#outcome")).to_contain_text("slow now has 2 tasks")
        expect(page.locator("#tasks tbody tr")).to_have_count(5)

        button(page, "Savepoint…").click()
        page.get_by_role("textbox").fill(str(folder / "saved"))
        page.keyboard.press("Enter")
        expect(page.locator("#dialog")).to_be_hidden()
        expect(page.locator("#outcome")).to_contain_text("The savepoint is at")
        assert any((folder / "saved").iterdir())
        expect(page.locator("#checkpoints")).to_contain_text(str(folder / "checkpoints"))

        button(page, "Kill…").click()
        button(page, "Cancel").click()
        assert busy.status().state == "running"
        button(page, "Kill…").click()
        button(page, "Kill").click()
        expect(state(page)).to_have_text("drained")
        expect(button(page, "Pause")).to_be_disabled()
        expect(page.locator("#picker a")).to_have_count(0)
        expect(page.locator(".step")).to_have_count(4)


@pytest.mark.long
def test_picking_among_topologies_and_how_each_ends(page, port, recordings):
    page.goto(address(port))
    expect(page.locator("#fleet")).to_contain_text("No topology is running")
    broken = Topology("broken")
    fail = Do(lambda bolt, tup: int(MARKUP))
    broken.bolt("parse", fail, inputs=broken.spout("source", Endless()))
    for status in [after(1, one) for one in (quiet("idle"), quiet("lost"), numbers(3)[0], broken)]:
        recordings.add(status)
    page.get_by_role("link", name="Rainband").click()
    page.locator("#fleet").get_by_role("link", name="broken").click()
    expect(state(page)).to_have_text("failed")
    expect(page.locator("#verdict")).to_contain_text(MARKUP)
    expect(page.locator("#verdict pre")).to_contain_text("Traceback")
    page.locator("#picker").get_by_role("link", name="test").click()
    page.reload()
    expect(state(page)).to_have_text("finished")
    page.locator("#picker").get_by_role("link", name="lost").click()
    expect(state(page)).to_have_text("running")
    del recordings.runs["lost"]
    expect(state(page)).to_have_text("gone")
    expect(button(page, "Start sampling")).to_be_disabled()
    page.locator("#picker").get_by_role("link", name="idle").click()
    button(page, "Kill…").click()
    page.get_by_role("checkbox").uncheck()
    button(page, "Kill").click()
    expect(state(page)).to_have_text("killed")
    page.reload()
    expect(state(page)).to_have_text("killed")
    page.goto(address(port, "never"))
    expect(page.locator("#fleet")).to_contain_text("There is no topology “never”")


@pytest.mark.slow
def test_the_token_and_a_server_that_comes_back(page, recordings):
    token, empty = "s3cret+/=", page.get_by_text("No topology is running")
    with server(token, *free_ports(1)) as port:
        site = address(port)
        page.goto(site)
        page.get_by_label("Token").fill("wrong")
        button(page, "Continue").click()
        expect(page.locator("#login-error")).to_have_text("That token was refused.")
        page.get_by_label("Token").fill(token)
        button(page, "Continue").click()
        expect(empty).to_be_visible()

        page.evaluate("sessionStorage.clear()")
        expect(page.get_by_label("Token")).to_be_focused()
        page.goto(f"{site}#token={token}")
        expect(empty).to_be_visible()
        expect(page).to_have_url(site)
        page.reload()
        expect(empty).to_be_visible()
    expect(page.locator("#trouble")).to_contain_text("The server was stopped")
    with server(token, port):
        expect(page.locator("#trouble")).to_be_hidden()


def test_a_hidden_tab_asks_nothing(page, port):
    page.add_init_script("""
        Object.defineProperty(document, "hidden", { get: () => !window.looking });
        const real = fetch;
        window.asked = 0;
        window.fetch = (...given) => (window.asked++, real(...given));
    """)
    page.clock.install()
    page.goto(address(port))
    page.clock.run_for(10_000)
    assert page.evaluate("asked") == 0
    page.evaluate("window.looking = true; document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator("#fleet")).to_contain_text("No topology is running")


def test_nothing_overlaps_in_a_tangled_graph(page, port):
    names = [f"step {n}" for n in range(15)]
    pairs = [(n // 2, n + 1) for n in range(1, 14)] + [(1, 3), (0, 14), (3, 13), (7, 14)]
    pairs += [(0, 2), (0, 2), (9, 14), (4, 12)]
    steps = [{"name": name, "height": 82 + 15 * (n % 3)} for n, name in enumerate(names)]
    edges = [{"source": names[a], "target": names[b]} for a, b in pairs]
    page.goto(address(port))
    boxes, labels, points = page.evaluate(
        """async ([steps, edges]) => {
            const { layout, WIDTH } = await import("./layout.js");
            const { boxes, routes } = layout(steps, edges);
            const along = ({ path }) => {
                const line = document.createElementNS("http://www.w3.org/2000/svg", "path");
                line.setAttribute("d", path.line);
                const at = (n) => line.getPointAtLength((line.getTotalLength() * n) / 51);
                return Array.from({ length: 50 }, (_, n) => [at(n + 1).x, at(n + 1).y, 0, 0]);
            };
            return [
                [...boxes.values()].map((box) => [box.x, box.y, WIDTH, box.height]),
                routes.map(({ label }) => [label.x, label.y, 84, 48]),
                routes.flatMap(along),
            ];
        }""",
        [steps, edges],
    )

    def overlap(a, b):
        return 2 * abs(a[0] - b[0]) < a[2] + b[2] and 2 * abs(a[1] - b[1]) < a[3] + b[3]

    assert len(boxes) == 15 and all(boxes[a][0] < boxes[b][0] for a, b in pairs)
    assert not any(overlap(*pair) for pair in itertools.combinations(boxes + labels, 2))
    assert not any(overlap(point, box) for point in points for box in boxes)


def test_steps_that_run_in_a_spout_are_drawn_after_it(page, port, recordings):
    topology, source = numbers(100, tasks=2)
    odd = source.filter(lambda tup: tup.n % 2, name="odd")
    halves = odd.map(lambda tup: tup.n // 2, outputs="half", name="halve")
    halves.by("half").aggregate(n=agg.count(), name="count")
    recordings.add(after(1, topology))
    page.goto(address(port))
    lines = page.locator(".step").first.locator(".name, .fused, .note")
    expect(lines).to_have_count(4)
    boxes = sorted((line.bounding_box()["y"], line.text_content()) for line in lines.all())
    assert [text.split()[-1] for _, text in boxes] == ["numbers", "odd", "halve", "tasks"]
    expect(page.locator("#steps td.name").first).to_have_text(re.compile("numbers . odd . halve"))


def test_the_orders_example_as_it_fails(page, port, recordings, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [])
    monkeypatch.syspath_prepend("")  # so that what `load` adds is undone
    example = Path(__file__).parents[2] / "scripts" / "examples" / "orders.py"
    with Stepped(load(str(example), ("--failing",))) as run:
        clock = SimpleNamespace(time=lambda: EPOCH + int(run.timeline.now))  # in bursts
        monkeypatch.setattr(sys.modules["orders"], "time", clock)
        monkeypatch.setattr(sys.modules["orders"], "RATE", 200)
        recordings.add(run.advance(8))
    del sys.modules["orders"]
    assert re.search(r"europe: [\d,]+ orders", capsys.readouterr().out)
    page.goto(address(port, "orders"))
    expect(page.locator("#errors")).to_contain_text("KeyError: 'CHF'")
    expect(page.locator("#verdict")).to_contain_text("the review desk's server does not answer")
    expect(page.locator("#metrics")).to_contain_text("order_euros")
    for name in "Source backlog", "Watermark lag", "Last checkpoint":
        figure = page.locator("#figures > div", has_text=name).locator("b")
        expect(figure).to_have_text(re.compile(r"\d"))


def test_scaling_shows_its_decisions_and_why_it_stops(page, port, recordings):
    topology = Topology("sized")
    source = topology.spout("source", Endless())
    topology.bolt("work", Do(lambda *_: time.sleep(0.1)), inputs=source, tasks=Auto(1, 2))
    recordings.add(after(30, topology))
    page.goto(address(port))
    expect(page.locator("#scaling")).to_contain_text("work: 1 → 2")
    expect(page.locator("#scaling")).to_contain_text("'source' was held back")
    expect(page.locator("#verdict")).to_contain_text("the most tasks that its Auto allows")
    expect(page.locator("#steps")).to_contain_text("1 to 2")

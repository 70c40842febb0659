"""Through stops, outages and reloads, the page shows what is true and keeps what is being read."""

import contextlib
import dataclasses
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from browsing import address, after, button, poll, polls, quiet, set_hidden, state
from operated import summing
from parts import Do, Quiet, numbers
from playwright.sync_api import expect
from ports import free_ports
from web import server

from rainband.actors import attach, start, submit
from rainband.actors.control.events import Rebalance, Savepoint

pytestmark = pytest.mark.slow


def shop(seconds=5, **tasks):
    """The status of a topology that has had an error, and is still running."""
    topology, source = numbers(3)
    topology.spout("quiet", Quiet())
    parsed = topology.bolt("parse", Do(lambda bolt, tup: 1 / tup.n), inputs=source)
    for name, stream in ("store", parsed), ("rejects", parsed.errors):
        topology.bolt(name, Do(lambda bolt, tup: None), inputs=stream, tasks=tasks.get(name, 1))
    return after(seconds, topology)


@pytest.fixture
def run(recordings):
    added = recordings.add(shop())
    added.write("first line")
    return added


def show(page, port):
    page.goto(address(port))
    expect(state(page)).to_have_text("running")
    polls(page)  # by now, its request for the server's farewell has arrived


def expect_the_last_of(page):
    expect(state(page)).to_have_text("drained")
    expect(page.locator("#log")).to_contain_text(re.compile("first line.*last line"))
    expect(page.locator("#errors")).to_contain_text("ZeroDivisionError")
    expect(page.locator("#figures")).to_contain_text("3 tuples in all")
    expect(page.locator(".notice.bad")).to_have_count(0)


# What is true.


@pytest.mark.parametrize("server_stops", [False, True])
@pytest.mark.long
def test_a_tab_that_was_hidden_learns_how_the_run_ended(page, run, server_stops):
    with contextlib.ExitStack() as stack:
        show(page, stack.enter_context(server()))
        set_hidden(page, True)
        run.write("last line")
        run.stop(drain=True)
        if server_stops:
            stack.close()
        set_hidden(page, False)
        expect_the_last_of(page)
        expect(button(page, "Remove…")).to_be_disabled()


@pytest.mark.long
def test_a_server_that_is_stopped_is_no_fault_and_vouches_for_no_state(page, run):
    with server(None, *free_ports(1)) as port:
        show(page, port)
        for _ in range(4):  # the requests of closed pages take no other's place
            with contextlib.closing(page.context.new_page()) as other:
                show(other, port)
    with page.expect_event("requestfailed"):
        poll(page)
    expect(page.locator("#trouble .plain")).to_contain_text("The server was stopped")
    expect(state(page)).to_have_text("unknown")
    expect(page.locator("#verdict")).to_contain_text("It was running at")
    expect(button(page, "Kill…")).to_be_disabled()
    with server(None, port):
        expect(state(page)).to_have_text("running")
        expect(page.locator("#trouble")).to_be_hidden()


@pytest.mark.long
def test_many_tabs_leave_the_browser_connections_to_poll_with(page, port, run):
    for _ in range(6):
        show(other := page.context.new_page(), port)
        set_hidden(other, True)
    show(page, port)


def test_a_state_that_has_not_been_confirmed_is_unknown(page, port, run):
    page.clock.install()
    show(page, port)
    held = []
    page.route("**/api/topologies**", lambda route: held.append(route))
    with page.expect_request("**/api/topologies**"):
        poll(page)
    page.clock.run_for(6000)
    expect(state(page)).to_have_text("unknown")
    page.get_by_role("link", name="Rainband").click()
    expect(page.locator("#fleet .state")).to_have_text("unknown")
    expect(page.locator("#picker .state")).to_have_text("unknown")
    page.route("**/api/topologies**", lambda route: route.abort())
    for route in held:
        route.abort()
    expect(page.locator("#trouble .bad")).to_contain_text("No connection")


def test_no_bottleneck_is_ruled_out_before_it_is_measured(page, port, recordings):
    idle = recordings.add(after(0.5, quiet("idle")))
    show(page, port)
    expect(page.locator("#verdict .label")).to_have_text("Measuring")
    idle.now = after(6, quiet("idle"))
    expect(page.locator("#verdict .label")).to_have_text("No bottleneck")


def test_a_savepoint_is_reported_where_it_went(page, port, run):
    show(page, port)
    button(page, "Savepoint…").click()
    page.get_by_role("textbox").fill("s3:/bucket/sp")
    button(page, "Save").click()
    expect(page.locator("#dialog-error")).to_contain_text("Start it with 's3://'")
    page.get_by_role("textbox").fill("saved/sp")
    button(page, "Save").click()
    expect(page.locator("#outcome")).to_contain_text(f"is at {os.path.abspath('saved/sp')}")
    assert run.asked == [Savepoint(os.path.abspath("saved/sp"))]


@pytest.mark.parametrize(
    "where",
    ["browser", *(pytest.param(w, marks=pytest.mark.long) for w in ("proxy", "coordinator"))],
)
def test_a_lost_answer_is_not_called_a_failure(page, port, run, where):
    def lose(route):
        answer = route.fetch()
        if where == "browser":
            return route.abort()
        return route.fulfill(status=504) if where == "proxy" else route.fulfill(response=answer)

    show(page, port)
    run.breaks = where == "coordinator"
    page.route("**/rebalance", lose)
    button(page, "Rebalance…").click()
    page.get_by_role("spinbutton", name="store").fill("2")
    button(page, "Rebalance").click()
    expect(page.locator("#outcome .plain")).to_contain_text("may have been carried out")
    expect(page.locator("#dialog")).to_be_hidden()
    assert run.asked == [Rebalance({"store": 2})]
    run.now = shop(store=2)
    expect(page.locator("#outcome")).to_be_hidden()


def test_an_action_that_the_browser_sends_twice_is_done_once(page, port, run):
    show(page, port)
    page.route("**/savepoint", lambda route: (route.fetch(), route.continue_()))
    button(page, "Savepoint…").click()
    page.get_by_role("textbox").fill("/saved")
    button(page, "Save").click()
    expect(page.locator("#outcome")).to_contain_text("The savepoint is at /saved")
    assert run.asked == [Savepoint("/saved")]


@pytest.mark.ray
@pytest.mark.parametrize("launch", [pytest.param(start, marks=pytest.mark.long), submit])
def test_every_handle_and_the_page_learn_how_another_ended_the_run(cluster, page, launch):
    closing = Do(lambda bolt, tup: None)
    closing.close = lambda: print("last line")
    with server() as port, launch(summing("ends", closing, tasks=1)) as handle:
        with attach("ends") as other:
            page.goto(address(port, "ends"))
            expect(state(page)).to_have_text("running")
            set_hidden(page, True)
            result = handle.kill()
            assert (other.status().state, other.wait().counts) == ("drained", result.counts)
        set_hidden(page, False)
        expect(state(page)).to_have_text("drained")
        expect(page.locator("#log")).to_contain_text("last line")


@pytest.mark.ray
@pytest.mark.parametrize("how", ["Ctrl-C", pytest.param("button", marks=pytest.mark.long)])
@pytest.mark.long
def test_rainband_run_and_its_page_both_report_a_drain(page, tmp_path, how):
    (port,) = free_ports(1)
    source = "from operated import summing\ntopology = summing('sums', tasks=1)"
    (tmp_path / "sums.py").write_text(source)
    command = [Path(sys.executable).with_name("rainband"), "run", "sums.py", "--ui"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    environment["PYTHONPATH"] = str(Path(__file__).parents[1])
    options = {"cwd": tmp_path, "env": environment, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, f"--port={port}"], **options) as process:
        try:
            assert any("The page is at" in line for line in process.stderr)
            show(page, port)
            button(page, "Start sampling").click()
            expect(page.locator("#sample th")).to_have_text(["n", "key"])
            page.evaluate("""() => {
                window.seen = new Set();
                const ask = () => fetch("api/topologies/sums").then((answer) => answer.json())
                    .then(({ state }) => (seen.add(state), ask()), () => null);
                ask();
            }""")
            if how == "button":
                button(page, "Kill…").click()
                button(page, "Kill").click()
                expect(state(page)).to_have_text("drained")
            # After the button, this is an impatient Ctrl-C, which must not lose the summary.
            process.send_signal(signal.SIGINT)
            assert "sums  drained" in process.stderr.read()
            assert process.wait() == 0 or how == "button"
            expect(page.locator("#trouble")).to_contain_text("The server was stopped")
        finally:
            process.kill()
    expect(state(page)).to_have_text("drained")
    expect(page.locator("#figures")).to_contain_text(re.compile(r"Last checkpoint\d\d:\d\d:\d\d"))
    expect(page.locator(".notice.bad")).to_have_count(0)
    seen = set(page.evaluate("[...seen]"))
    assert seen and seen <= {"running", "draining", "stopping", "drained"}


# What is kept.


def test_back_after_a_stop_has_the_last_figures_errors_and_log(page, run):
    with server() as port:
        show(page, port)
        run.write("last line")
        run.stop(drain=True)
    page.get_by_role("link", name="Rainband").click()
    expect(page.locator("#fleet .state")).to_have_text("drained")
    page.go_back()
    expect_the_last_of(page)
    page.goto("about:blank")
    page.go_back()
    expect_the_last_of(page)


def test_a_reload_keeps_the_charts_the_sample_and_an_open_error(page, port, run):
    show(page, port)
    page.locator("#execute-step").select_option("store")
    page.locator("#errors summary").click()
    page.locator("#stream").select_option("parse.errors")
    run.tuples.append("before")
    button(page, "Start sampling").click()
    expect(page.locator("#sample td")).to_have_text(["before"])
    page.reload()
    for select, chosen in ("throughput-step", "store"), ("execute-step", "store"):
        expect(page.locator(f"#{select}")).to_have_value(chosen)
    expect(page.locator("#stream")).to_have_value("parse.errors")
    expect(page.locator("#errors pre")).to_be_visible()
    run.tuples.append("after")
    expect(page.locator("#sample td")).to_have_text(["after", "before"])


def test_only_another_run_clears_the_log_and_errors(page, port, recordings, run):
    show(page, port)
    run.lines.clear()
    run.now = dataclasses.replace(run.now, state="stopping", at=run.now.at + 60)  # a slow close
    expect(state(page)).to_have_text("stopping")
    expect(page.locator("#log")).to_contain_text("first line")
    run.stop(drain=True)
    recordings.add(after(1, quiet("test"))).write("another run")
    expect(page.locator("#log .line")).to_have_text([re.compile("another run")])
    expect(page.locator("#errors")).to_have_text("None.")


def test_the_log_follows_through_a_resize_until_the_reader_scrolls_up(page, port, run):
    at_the_end = "(log) => log.scrollTop + log.clientHeight >= log.scrollHeight - 8"
    log = page.locator("#log")
    for _ in range(50):
        run.write("word " * 25)
    show(page, port)
    page.set_viewport_size({"width": 400, "height": 900})
    run.write("narrow")
    expect(log).to_contain_text("narrow")
    assert log.evaluate(at_the_end)
    log.evaluate("(log) => (log.scrollTop = 0)")
    run.write("unseen")
    polls(page, 3)
    page.set_viewport_size({"width": 500, "height": 900})
    polls(page)
    assert log.evaluate("(log) => log.scrollTop") == 0 and "unseen" not in log.text_content()
    log.evaluate("(log) => (log.scrollTop = log.scrollHeight)")
    expect(log).to_contain_text("unseen")


def test_sampling_goes_on_after_an_outage(page, run):
    run.tuples.append("before")
    with server(None, *free_ports(1)) as port:
        show(page, port)
        button(page, "Start sampling").click()
        expect(page.locator("#sample td")).to_have_text(["before"])
        with page.expect_event("requestfailed", lambda request: "/sample" in request.url):
            page.context.set_offline(True)
    with server(None, port):
        with page.expect_response("**/sample?*"):
            page.context.set_offline(False)
        polls(page)
        expect(page.locator("#sample td")).to_have_text(["before"])
        run.tuples.append("after")
        expect(page.locator("#sample td")).to_have_text(["after"])


def test_an_open_dialog_follows_the_counts_and_keeps_what_was_typed(page, port, run):
    show(page, port)
    button(page, "Rebalance…").click()
    store, rejects = (page.get_by_role("spinbutton", name=name) for name in ("store", "rejects"))
    rejects.fill("5")
    run.now = shop(store=3, rejects=2)
    expect(store).to_have_value("3")
    expect(rejects).to_have_value("5")
    rejects.fill("1")  # the count that it had when the dialog opened
    button(page, "Rebalance").click()
    expect(page.locator("#outcome")).to_contain_text("rejects now has 1 task")
    assert run.asked == [Rebalance({"rejects": 1})]

// Polls the server, and shows the view that fits its answer and the URL.

import * as api from "./api.js";
import { $, notice, render } from "./dom.js";
import { clock } from "./format.js";
import { learn, recall } from "./memory.js";
import { drawFleet, drawPicker, isOver } from "./summary.js";
import { Topology } from "./topology.js";

const INTERVAL = 1000; // ms
const LIST_INTERVAL = 3000; // slower while one topology is shown, since a list queries them all
const STALE = 5000; // a state that is older than this is shown as unknown

let fleet = null;
let listed = -Infinity;
let shown = null;
let trouble = null;
let heard = null;
let farewell = null; // what the server said as it was stopped
let listening = false;
let timer = null;
let polling = false;
let again = false;

function navigate() {
  const name = api.readFragment();
  if (name !== (shown?.name ?? null)) {
    shown?.close();
    shown = name && new Topology(name, refresh);
    showEnding();
  }
  refresh();
}

function refresh() {
  listed = -Infinity;
  draw();
  tick();
}

/** One poll at a time, so that answers cannot overtake each other. */
async function tick() {
  clearTimeout(timer);
  again = polling;
  if (polling || document.hidden) return;
  polling = true;
  const [before, overdue] = [farewell, setTimeout(draw, STALE)];
  try {
    await poll();
    [trouble, heard] = [null, Date.now() / 1000];
    if (farewell === before) farewell = null; // another server has taken the port
    listen();
  } catch (error) {
    if (!(error instanceof api.Refusal)) reportError(error);
    [trouble, listed] = [error, -Infinity];
  }
  clearTimeout(overdue);
  polling = false;
  if (again || trouble?.status !== 401) timer = setTimeout(tick, again ? 0 : INTERVAL);
  draw();
}

/** Keeps one request waiting for the server's stop, so that even a hidden tab learns of it. */
async function listen() {
  if (listening) return;
  listening = true;
  const said = await api.farewell().catch(() => null);
  listening = false;
  if (!said) return;
  farewell = { at: Date.now() / 1000, endings: said.endings };
  showEnding();
  draw();
}

const ending = (name) => farewell?.endings.find(({ status }) => status.name === name);

function showEnding() {
  if (ending(shown?.name)) learn(recall(shown.name), ending(shown.name));
}

async function poll() {
  if (!shown?.status || shown.isMissing || performance.now() - listed > LIST_INTERVAL) {
    const isFirst = !fleet?.length;
    fleet = await api.list();
    listed = performance.now();
    if (isFirst && !shown && fleet.length === 1) {
      history.replaceState(null, "", api.link(fleet[0].name));
      shown = new Topology(fleet[0].name, refresh);
    }
  }
  const topology = shown;
  if (!topology || !isListed(topology)) return topology?.lose();
  try {
    await topology.poll();
  } catch (error) {
    if (error.status !== 404) throw error;
    fleet = fleet.filter(({ name }) => name !== topology.name);
    await topology.lose();
  }
}

const isListed = (topology) => fleet.some(({ name }) => name === topology.name);

function view() {
  if (trouble?.status === 401) return "login";
  if (shown?.status) return "topology";
  if (fleet && (!shown || shown.isMissing)) return "fleet";
  return trouble || farewell ? null : "loading";
}

const isFresh = (at) => !trouble && !farewell && Date.now() - at * 1000 < STALE;

/** Returns a status, or a summary, with the state "unknown" if it may have changed since `at`. */
const asOf = (at, status) =>
  isOver(status) || isFresh(at) ? status : { ...status, state: "unknown", was: status.state };

/** Describes why the page is not being updated. That is no fault once the run is over. */
function outage(status) {
  if (farewell) {
    return notice("plain", "Server stopped", `The server was stopped at ${clock(farewell.at)}. `,
      "This tab keeps what it has seen until you reload it.");
  }
  const since = status ? shown.heard : heard;
  const isFinal = status && isOver(status);
  return trouble && notice(isFinal ? "plain" : "bad", trouble.status ? "Refused" : "No connection",
    `${trouble.message} Trying again.`, since && ` What you see is from ${clock(since)}.`);
}

function draw() {
  const wanted = view();
  const asksAnew = wanted === "login" && $("login").hidden;
  for (const id of ["loading", "login", "fleet", "topology"]) $(id).hidden = id !== wanted;
  document.title = shown ? `${shown.name} · Rainband` : "Rainband";
  const status = shown?.status && asOf(shown.heard, shown.status);
  const all = (fleet ?? []).map((one) =>
    (one.name === shown?.name && status) || ending(one.name)?.status || asOf(heard, one));
  const isStale = (status ? [status] : all).some(({ state }) => state === "unknown");
  document.body.classList.toggle("stale", isStale);
  render($("trouble"), wanted !== "login" && outage(status));
  drawPicker(wanted === "login" ? [] : all, shown?.name);
  if (wanted === "fleet") drawFleet(all, shown?.name);
  if (wanted === "topology") shown.draw(status, !farewell);
  if (wanted === "login") render($("login-error"), api.hasToken() && "That token was refused.");
  if (asksAnew) $("token").focus();
}

$("login").onsubmit = (event) => {
  event.preventDefault();
  api.setToken($("token").value.trim());
  $("login").reset();
  tick();
};
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
navigate();

// Polls the server, and shows the view that fits its answer and the URL.

import * as api from "./api.js";
import { $, notice, render } from "./dom.js";
import { clock } from "./format.js";
import { drawFleet, drawPicker } from "./summary.js";
import { Topology } from "./topology.js";

const INTERVAL = 1000; // ms
const LIST_INTERVAL = 3000; // slower while one topology is shown, since a list queries them all

let fleet = null;
let listed = -Infinity;
let shown = null;
let trouble = null;
let heard = null;
let timer = null;
let polling = false;
let again = false;

function navigate() {
  const name = api.readFragment();
  if (name !== (shown?.name ?? null)) {
    shown?.close();
    shown = name && new Topology(name, refresh);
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
  try {
    await poll();
    [trouble, heard] = [null, Date.now() / 1000];
  } catch (error) {
    if (!(error instanceof api.Refusal)) reportError(error);
    trouble = error;
  }
  polling = false;
  if (again || trouble?.status !== 401) timer = setTimeout(tick, again ? 0 : INTERVAL);
  draw();
}

async function poll() {
  if (!shown?.status || shown.status.removed || performance.now() - listed > LIST_INTERVAL) {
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
    topology.lose();
  }
}

const isListed = (topology) => fleet.some(({ name }) => name === topology.name);

function view() {
  if (trouble?.status === 401) return "login";
  if (shown?.status) return "topology";
  if (fleet && !(shown && isListed(shown))) return "fleet";
  return trouble ? null : "loading";
}

function draw() {
  const wanted = view();
  const asksAnew = wanted === "login" && $("login").hidden;
  for (const id of ["loading", "login", "fleet", "topology"]) $(id).hidden = id !== wanted;
  document.title = shown ? `${shown.name} · Rainband` : "Rainband";
  const isStale = Boolean(trouble) && wanted !== "login";
  document.body.classList.toggle("stale", isStale);
  render($("trouble"), isStale && notice("bad", trouble.status ? "Refused" : "No connection",
    `${trouble.message} Trying again.`, heard && ` What you see is from ${clock(heard)}.`));
  const current = (one) => (one.name === shown?.name && shown.status) || one;
  drawPicker(wanted === "login" ? [] : (fleet ?? []).map(current), shown?.name);
  if (wanted === "fleet") drawFleet(fleet, shown?.name);
  if (wanted === "topology") shown.draw();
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
document.addEventListener("visibilitychange", tick);
navigate();

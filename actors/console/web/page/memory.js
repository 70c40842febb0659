// Keeps what the tab knows of each topology, and what the reader chose, through navigation and
// reloads. All of it is plain data.

const KEY = "rainband-memory";
const MAX_TOPOLOGIES = 10;
const MAX_POINTS = 300;
const MAX_LINES = 500;

const nothingSeen = () => ({ status: null, heard: 0, points: [], lines: [], errors: {} });

const memories = new Map(JSON.parse(sessionStorage.getItem(KEY))); // the latest used is last

/** Returns a topology's memory, which callers change in place. */
export function recall(name) {
  const memory = memories.get(name) ?? {
    ...nothingSeen(),
    chosen: {}, // the step chosen for each chart
    worst: null, // the last step that was the bottleneck
    sample: { stream: null, on: false, found: null },
  };
  memories.delete(name);
  memories.set(name, memory);
  if (memories.size > MAX_TOPOLOGIES) memories.delete(memories.keys().next().value);
  return memory;
}

/** Adds the server's answers to a memory. If another run has taken the name, it starts afresh. */
export function learn(memory, { status, history, logs }) {
  if (memory.status && memory.status.run !== status.run) {
    Object.assign(memory, nothingSeen());
    memory.sample.found = null;
  }
  if (status.at < memory.status?.at) return; // the run's ending has overtaken this answer
  const extend = (old, more, place) =>
    [...old, ...more.filter((one) => one[place] > (old.at(-1)?.[place] ?? 0))];
  memory.status = status;
  memory.heard = Date.now() / 1000;
  memory.points = extend(memory.points, history, "at").slice(-MAX_POINTS);
  memory.lines = extend(memory.lines, logs, "number").slice(-MAX_LINES);
}

function store() {
  const all = [...memories];
  const choices = all.map(([name, { chosen, sample }]) =>
    [name, { ...nothingSeen(), chosen, sample: { ...sample, found: null } }]);
  for (const attempt of [all, [...choices.slice(0, -1), ...all.slice(-1)], choices]) {
    try {
      return sessionStorage.setItem(KEY, JSON.stringify(attempt));
    } catch {
      continue; // it is over the browser's quota
    }
  }
}

addEventListener("pagehide", store);

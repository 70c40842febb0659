// Places a graph in layers, left to right.
//
// Steps go in the even columns. An edge gets a waypoint (a "stop") in every column that it crosses,
// with its label on the first. So labels never overlap, no edge runs through a step, and several
// edges between two steps stay apart.

export const WIDTH = 168; // of a step
const GAP = 148;
const MARGIN = 14;
const LABEL = 52; // the height of a stop with a label
const LANE = 16; // the height of a stop without one
const CLEARANCE = 30; // between steps, for the tags on their borders
const FLAT = 34; // half the width of an edge's flat part, under its label
const LEAN = 24; // how far a label moves away from a fork
const SWEEPS = 12;

/** Each of `steps` has a `name` and a `height`, and comes after those that it reads from. */
export function layout(steps, edges) {
  const layers = layered(steps, edges);
  const columns = [];
  const place = (column, room) => {
    const item = { column, room, y: 0, before: [], after: [] };
    (columns[column] ??= []).push(item);
    return item;
  };
  const boxes = new Map();
  for (const { name, height } of steps) {
    boxes.set(name, Object.assign(place(2 * layers.get(name), height + CLEARANCE), { height }));
  }
  const routes = edges.map((edge) => {
    const [from, to] = [boxes.get(edge.source), boxes.get(edge.target)];
    const route = [from];
    for (let column = from.column + 1; column < to.column; column++) {
      route.push(place(column, route.length === 1 ? LABEL : LANE));
    }
    route.push(to);
    route.slice(1).forEach((item, at) => {
      item.before.push(route[at]);
      route[at].after.push(item);
    });
    return route;
  });
  untangle(columns);
  straighten(columns);
  for (const column of columns.filter((_, at) => at % 2)) {
    pack(column, (stop) => [stop.before[0], stop, stop.after[0]][lean(stop) + 1].y);
  }

  const items = columns.flat();
  const top = Math.min(...items.map((item) => item.y - item.room / 2));
  for (const item of items) {
    item.x = MARGIN + WIDTH / 2 + (item.column * (WIDTH + GAP)) / 2;
    if (item.column % 2) item.x += LEAN * lean(item);
    item.y = Math.round(item.y - top + MARGIN / 2);
  }
  return {
    width: Math.max(...items.map((item) => item.x)) + WIDTH / 2 + MARGIN,
    height: Math.max(...items.map((item) => item.y + item.room / 2)) + MARGIN / 2,
    boxes,
    routes: routes.map((route) => ({ path: path(route), label: route[1] })),
  };
}

function layered(steps, edges) {
  const layers = new Map(steps.map((step) => [step.name, 0]));
  const inputs = (name) => edges.filter((edge) => edge.target === name);
  for (const { name } of steps) {
    layers.set(name, Math.max(0, ...inputs(name).map((edge) => layers.get(edge.source) + 1)));
  }
  // Put a spout just before its first reader, to keep its edges short.
  for (const { name } of steps.filter((step) => !inputs(step.name).length)) {
    const readers = edges.filter((edge) => edge.source === name);
    if (readers.length) layers.set(name, Math.min(...readers.map((e) => layers.get(e.target))) - 1);
  }
  return layers;
}

/** 1 at a fan-out and -1 at a fan-in, so that a label moves towards the end with fewer edges. */
const lean = (stop) => Math.sign(stop.before[0].after.length - stop.after[0].before.length);

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

/** Sorts each column by its neighbours' positions, and keeps the order with fewest crossings. */
function untangle(columns) {
  const number = (column) => column.forEach((item, at) => (item.rank = at));
  columns.forEach(number);
  let best = { count: Infinity };
  for (let sweep = 0; sweep < SWEEPS && best.count; sweep++) {
    const side = sweep % 2 ? "after" : "before";
    for (const column of sweep % 2 ? [...columns].reverse() : columns) {
      const pull = (item) => mean(item[side].map((other) => other.rank));
      const tied = column.filter((item) => item[side].length).sort((a, b) => pull(a) - pull(b));
      column.forEach((item, at) => item[side].length && (column[at] = tied.shift()));
      number(column);
    }
    const count = crossings(columns);
    if (count < best.count) best = { count, columns: columns.map((column) => [...column]) };
  }
  columns.splice(0, columns.length, ...best.columns);
}

function crossings(columns) {
  let count = 0;
  for (const column of columns) {
    const links = column.flatMap((item) => item.after.map((next) => [item.rank, next.rank]));
    for (const [a, b] of links) count += links.filter(([c, d]) => a < c && b > d).length;
  }
  return count;
}

function straighten(columns) {
  const level = (sides) => (column) =>
    pack(column, (item) => {
      const others = sides.flatMap((side) => item[side]);
      return others.length ? mean(others.map((other) => other.y)) : item.y;
    });
  for (let sweep = 0; sweep < SWEEPS; sweep++) columns.forEach(level(["before", "after"]));
  [...columns].reverse().forEach(level(["after"]));
  columns.forEach(level(["before"]));
}

/** Puts each item as near `wish(item)` as the order allows. Items that collide move as a block. */
function pack(column, wish) {
  const blocks = [];
  let offset = 0;
  for (const item of column) {
    item.offset = offset + item.room / 2;
    offset += item.room;
    let block = { items: [item], shifts: [wish(item) - item.offset] };
    while (blocks.length && mean(blocks.at(-1).shifts) > mean(block.shifts)) {
      const { items, shifts } = blocks.pop();
      block = { items: [...items, ...block.items], shifts: [...shifts, ...block.shifts] };
    }
    blocks.push(block);
  }
  for (const { items, shifts } of blocks) {
    for (const item of items) item.y = mean(shifts) + item.offset;
  }
}

/** Returns the y at which an edge meets a step's side, so that its edges fan out in order. */
function port(box, side, stop) {
  const stops = [...box[side]].sort((a, b) => a.y - b.y);
  const pitch = Math.min(14, (box.height - 24) / stops.length);
  return box.y + (stops.indexOf(stop) - (stops.length - 1) / 2) * pitch;
}

function path(route) {
  const [from, to] = [route[0], route.at(-1)];
  let [x, y] = [from.x + WIDTH / 2, port(from, "after", route[1])];
  let text = `M${x} ${y}`;
  const curve = (toX, toY, endX) => {
    const middle = (x + toX) / 2;
    text += `C${middle} ${y} ${middle} ${toY} ${toX} ${toY}H${endX}`;
    [x, y] = [endX, toY];
  };
  for (const stop of route.slice(1, -1)) {
    const half = stop.column % 2 ? (stop === route[1] ? FLAT : 0) : WIDTH / 2;
    curve(stop.x - half, stop.y, stop.x + half);
  }
  const tip = { x: to.x - WIDTH / 2 - 1, y: port(to, "before", route.at(-2)) };
  curve(tip.x - 9, tip.y, tip.x - 7);
  return { line: text, arrow: `M${tip.x} ${tip.y}l-9 -5v10z` };
}

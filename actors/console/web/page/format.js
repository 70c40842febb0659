// Formats numbers as text. A null stays null.

const known = (format) => (value) => (value == null ? null : format(value));
const short = (value) => String(Number(value.toPrecision(3)));
const GROUPED = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });

function scaled(value, units) {
  const [size, unit] = units.find(([size]) => Math.abs(value) >= 0.9995 * size) ?? units.at(-1);
  return short(value / size) + unit;
}

export const number = known((value) => (Math.abs(value) < 1 ? short : GROUPED.format)(value));

export const compact = known((value) =>
  scaled(Math.round(value * 100) / 100, [[1e9, "G"], [1e6, "M"], [1e3, "k"], [1, ""]]));

export const rate = known((value) => `${compact(value)}/s`);

export const percent = known((share) => `${Math.round(Math.min(share, 1) * 100)}%`);

export const duration = known((seconds) =>
  seconds ? scaled(seconds, [[1, " s"], [1e-3, " ms"], [1e-6, " µs"]]) : "0");

export const bytes = known((size) => {
  const power = Math.max(0, Math.min(3, Math.floor(Math.log2(size / 0.976) / 10)));
  return `${short(size / 1024 ** power)} ${["B", "KiB", "MiB", "GiB"][power]}`;
});

export const span = known((seconds) => {
  if (seconds < 0) return `−${span(-seconds)}`;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  const whole = (size, wrap = Infinity) => Math.floor(seconds / size) % wrap;
  if (seconds < 60) return `${whole(1)} s`;
  if (seconds < 3600) return `${whole(60)} min ${whole(1, 60)} s`;
  if (seconds < 86400) return `${whole(3600)} h ${whole(60, 60)} min`;
  return `${number(whole(86400))} d ${whole(3600, 24)} h`;
});

export const clock = (at) => CLOCK.format(at * 1000);

export const plural = (count, noun) => `${compact(count)} ${noun}${count === 1 ? "" : "s"}`;

export const fullName = ({ names }) => names.join(" › ");

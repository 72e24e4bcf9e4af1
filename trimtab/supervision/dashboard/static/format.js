// Numbers and times in words.

const UNITS = [["d", 86400], ["h", 3600], ["min", 60]];
const DUST = 1e-9;
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const COUNT = new Intl.NumberFormat("en");

export const known = Number.isFinite;
export const count = (value) => (known(value) ? COUNT.format(value) : "–");

export function number(value, unit = "", precision = 4) {
  if (!known(value)) return "–";
  const size = Math.abs(value);
  const rounded = Number(value.toPrecision(precision));
  let digits = String(size >= 10 ** precision ? Math.round(value) : rounded);
  if (size && (size < 1e-3 || size >= 1e9)) digits = rounded.toExponential();
  return unit ? `${digits} ${unit}` : digits;
}

const wordFor = (value, words) => Object.keys(words ?? {}).find((word) => known(value) && Math.abs(words[word] - value) <= DUST * Math.abs(value));

export const reading = (value, { unit, words }) => wordFor(value, words) ?? number(value, unit);

// A knob's word for this value, or else the number, with enough digits to place it in the range.
export function setting(value, { low, high, words }, unit = "") {
  const width = high - low;
  const clean = known(value) && Math.abs(value) < DUST * width ? 0 : value;
  const extra = width > 0 ? Math.max(Math.floor(Math.log10(Math.max(Math.abs(low), Math.abs(high)) / width)), 0) : 0;
  return wordFor(clean, words) ?? number(clean, unit, 4 + extra);
}

export function span(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.round(Math.max(seconds, 0) / size)} ${unit}`;
}

export const ago = (seconds) => (known(seconds) ? `${span(seconds)} ago` : "never");

export function moment(time, now) {
  const date = new Date(time * 1000);
  return known(date.getTime()) ? (now - time < 86400 ? TIME : DAY).format(date) : "";
}

// A share of the start's cost means something only where costs are positive.
export function gain({ start_cost: start, best_cost: best }) {
  if (!known(start) || !known(best)) return "–";
  return start > 0 && best >= 0 ? `${Math.trunc(100 * (1 - best / start))}%` : number(start - best);
}

export const trials = (rig) => count(rig.trials) + (rig.budget ? ` / ${count(rig.budget)}` : "");

// What a rig last said of itself is no longer true once it has gone.
export const state = (rig) => (rig.running || ["stopped", "faulted"].includes(rig.state) ? rig.state : "offline");

// The vertical axis, as heights from 0 to 1. uPlot's own search for ticks can loop for ever on odd ranges.

import { number } from "./format.js";

const LOG_FROM = 50; // values that span this factor get a logarithmic axis
const FINEST = 1e-6; // of the values' size: differences below that are drawn flat
const TICKS = 5;

// Where every value has a word, the words are the ticks.
export function axisFor(values, words = {}) {
  const named = Object.values(words);
  if (named.length < 2 || !values.every((value) => named.includes(value))) return numberAxis(values);
  const { height } = numberAxis(named);
  return { height, ticks: named.map(height), labels: Object.keys(words) };
}

function numberAxis(values) {
  const [least, most] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
  const logarithmic = least > 0 && most > LOG_FROM * least;
  const warp = logarithmic ? Math.log10 : (value) => value;
  const middle = warp(least) / 2 + warp(most) / 2;
  const spread = 1.15 * (most > least ? Math.max(warp(most) - warp(least), FINEST * Math.abs(middle)) : Math.abs(middle) || 1);
  const bottom = middle - spread / 2;
  const decade = 10 ** Math.floor(Math.log10(spread / TICKS));
  const round = [1, 2, 5, 10].map((factor) => factor * decade).find((step) => step * TICKS >= spread);
  const step = logarithmic ? Math.max(round, 1) : round;
  const ticks = Array.from({ length: TICKS + 1 }, (_, i) => (Math.ceil(bottom / step) + i) * step).filter((tick) => tick <= bottom + spread);
  const digits = Math.max(4, Math.ceil(Math.log10(Math.abs(middle) / step)) + 1);
  return {
    height: (value) => (value === null ? null : (warp(value) - bottom) / spread),
    ticks: ticks.map((tick) => (tick - bottom) / spread),
    labels: ticks.map((tick) => number(logarithmic ? 10 ** tick : tick, "", digits)),
  };
}

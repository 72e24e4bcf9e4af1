// Every rig on the broker, those that need a person first.

import { $, fill, list, write } from "./dom.js";
import * as format from "./format.js";

const urgency = (rig) => (rig.state === "faulted" ? 0 : format.state(rig) === "offline" ? 1 : rig.questions?.length ? 2 : 3);
const byName = new Intl.Collator(undefined, { numeric: true }).compare;
let rigs = [];

function spark(costs) {
  const values = costs.filter(format.known);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  return values.map((cost, i) => `${(100 * i) / (values.length - 1 || 1)},${(24 * (high - cost)) / (high - low || 1)}`).join(" ");
}

function draw() {
  const word = $("rig-filter").value.trim().toLowerCase();
  const matching = rigs.filter((rig) => `${rig.name} ${format.state(rig)}`.toLowerCase().includes(word));
  list($("rigs"), "rig-card", matching, (card, rig) => {
    const gain = format.gain(rig);
    card.href = `#${encodeURIComponent(rig.name)}`;
    card.dataset.state = format.state(rig);
    card.querySelector("polyline").setAttribute("points", spark(rig.costs));
    fill(card, {
      name: rig.name,
      state: format.state(rig),
      reason: (format.state(rig) === "tuning" && rig.questions?.[0]?.text) || rig.reason,
      trials: `${format.trials(rig)} trials`,
      gain: gain === "–" ? "" : `gain ${gain}`,
    });
  });
}

export function showOverview(latest) {
  rigs = latest.map((rig) => ({ ...rig, key: rig.name })).sort((a, b) => urgency(a) - urgency(b) || byName(a.name, b.name));
  const census = new Map();
  for (const state of rigs.map(format.state)) census.set(state, (census.get(state) ?? 0) + 1);
  const counts = [...census].map(([state, count]) => `${count} ${state}`).join(" · ");
  write($("census"), counts || "None yet. A rig shows here once it runs with a [supervision] table.");
  document.title = "trimtab";
  draw();
}

$("rig-filter").oninput = draw;

// The lists of one rig: knobs, goals, sensors, limits, targets, connections and events.

import { fill, panel } from "./dom.js";
import { edit } from "./editor.js";
import { ago, known, moment, number, reading, setting } from "./format.js";

const ALARMING = ["breach", "fault", "journal"];
let status;

const keyed = (table) => Object.entries(table ?? {}).map(([key, value]) => ({ key, value }));
const troubledFirst = (items) => items.sort((a, b) => !a.problem - !b.problem);
const whileRunning = (verbs) => (status.running ? verbs : []);

function check(row, { key, note, problem, state = problem ? "bad" : "good" }) {
  row.dataset.state = status.running ? state : "";
  fill(row, { name: key, note, problem });
}

const knobs = panel("knobs", {
  title: "Knobs",
  template: "knob-row",
  first: 12,
  update(row, { key: name, value: applied }) {
    const knob = status.knobs?.[name] ?? {};
    const { low, high, start, unit, frozen, words } = knob;
    const best = status.best?.[name];
    for (const [mark, value] of Object.entries({ start, best, applied })) {
      const element = row.querySelector(`.${mark}`);
      element.hidden = !known(value) || !known(low);
      element.style.left = `${100 * Math.min(Math.max((value - low) / (high - low || 1), 0), 1)}%`;
    }
    row.classList.toggle("frozen", Boolean(frozen));
    fill(row, { name, value: setting(applied, knob, unit), note: frozen ? "frozen" : `best ${setting(best, knob)}` });
    row.onclick = () => {
      const verbs = whileRunning(["set", "freeze", ...(frozen ? ["release"] : [])]);
      const note = `${setting(low, knob)} to ${setting(high, knob, unit)}`;
      edit({ rig: status.name, name, note, value: applied, words, verbs, levels: { start, best } });
    };
  },
});

const sensors = panel("sensors", {
  title: "Sensors",
  template: "sensor-row",
  first: 12,
  update(row, { key: name, value, unit, words, age, problem }) {
    fill(row, { name, value: reading(value, { unit, words }), note: status.running ? ago(age) : "", problem });
    row.onclick = () => edit({ rig: status.name, name, note: unit, words, verbs: [], levels: {} });
  },
});

const targets = panel("targets", {
  title: "Targets",
  template: "target-chip",
  first: 12,
  update(row, { key: name, value }) {
    fill(row, { name, value: number(value) });
    row.onclick = () => edit({ rig: status.name, name, note: "target", value, verbs: whileRunning(["target"]) });
  },
});

const goals = panel("goals", {
  title: "Goals",
  template: "goal-row",
  first: 10,
  update(row, { key: name, place, start, best }) {
    fill(row, { name, value: `best ${number(best)}`, note: `start ${number(start)}` });
    row.onclick = () => edit({ rig: status.name, name, note: "", verbs: [], levels: { start, best }, charted: { goal: place } });
  },
});

const limits = panel("limits", { title: "Limits", template: "check-row", first: 6, update: check });
const health = panel("health", { title: "Connections", template: "check-row", first: 8, update: check });

const events = panel("events", {
  title: "Events",
  template: "event-row",
  first: 6,
  update(row, { time, kind, text }) {
    row.dataset.state = ALARMING.includes(kind) ? "bad" : "";
    fill(row, { time: moment(time, status.time), text });
  },
});

function limitItem({ limit, margin }) {
  if (!known(margin)) return { key: limit, note: "unknown", state: "" };
  return margin < 0 ? { key: limit, problem: `Breached by ${number(-margin)}` } : { key: limit, note: `margin ${number(margin)}` };
}

export function showPanels(latest, happened) {
  status = latest;
  knobs(keyed(status.applied));
  sensors(troubledFirst(keyed(status.sensors).map(({ key, value }) => ({ key, ...value }))));
  goals((status.goals ?? []).map(({ goal, ...costs }, place) => ({ key: goal, place, ...costs })));
  targets(keyed(status.targets));
  limits(troubledFirst((status.limits ?? []).map(limitItem)));
  health(troubledFirst([
    ...keyed(status.agents).map(({ key, value }) => ({ key: `agent ${key}`, problem: value.problem, note: `heard ${ago(value.age)}` })),
    ...keyed(status.links).map(({ key, value }) => ({ key, problem: value, note: status.running ? (value ? "down" : "up") : "" })),
  ]));
  events(happened.map((event) => ({ ...event, key: `${event.time} ${event.text}` })).reverse());
}

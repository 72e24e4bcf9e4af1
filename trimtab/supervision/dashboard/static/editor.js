// The dialog of one knob, sensor or target: its history, and the commands that change it.

import { get, send } from "./api.js";
import { Chart } from "./chart.js";
import { $, announce, fill } from "./dom.js";

const chart = new Chart($("channel-chart"));
const form = $("edit");
let subject;

// `verbs` are the commands on offer; `levels` are drawn in the chart, and without them there is none.
export async function edit({ rig, name, note, value, verbs, levels }) {
  const opened = (subject = { rig, name });
  fill($("editor"), { name, note });
  announce($("edit-problem"), "");
  form.hidden = !verbs.length;
  form.elements.value.value = Number.isFinite(value) ? Number(value.toPrecision(10)) : "";

  for (const button of form.querySelectorAll("button")) button.hidden = !verbs.includes(button.value);
  $("channel-chart").hidden = !levels;
  chart.show([]);
  $("editor").showModal();
  if (!levels) return;
  try {
    const points = await get("history", { rig, channel: name });
    if (subject === opened) chart.show(points, levels);
  } catch (error) {
    announce($("edit-problem"), error.message);
  }
}

// By itself, Enter would press the first button, even a hidden one.
form.onkeydown = (event) => {
  if (event.key !== "Enter" || event.target !== form.elements.value) return;
  event.preventDefault();
  form.requestSubmit(form.querySelector("button:not([hidden])"));
};

form.onsubmit = async (event) => {
  event.preventDefault();
  const command = event.submitter.value;
  const value = command === "release" ? null : form.elements.value.valueAsNumber;
  try {
    await send(subject.rig, { command, name: subject.name, value });
    $("editor").close();
  } catch (error) {
    announce($("edit-problem"), error.message);
  }
};

$("close").onclick = () => $("editor").close();
addEventListener("hashchange", () => $("editor").close());

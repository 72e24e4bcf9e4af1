// Polls the server and shows the view that the address names. Polling needs no reconnecting after a restart.

import { NeedsToken, get, rememberToken } from "./api.js";
import { $, announce, write } from "./dom.js";
import { showOverview } from "./overview.js";
import { showRig } from "./rig.js";

const POLL_MS = 500;
let single = false;
let hurry;

function show(view) {
  for (const id of ["login", "overview", "rig"]) $(id).hidden = id !== view;
  $("back").hidden = single || !location.hash;
}

function report(problem) {
  announce($("problem"), problem);
  document.body.classList.toggle("stale", Boolean(problem));
  $("pulse").dataset.state = problem ? "bad" : "good";
  write($("pulse"), problem ? "retrying" : "connected");
}

async function refresh() {
  const rig = decodeURIComponent(location.hash.slice(1));
  if (!rig && !single) {
    const overview = await get("rigs");
    single = overview.single;
    if (!single) {
      show("overview");
      showOverview(overview.rigs);
      return overview.problem;
    }
  }
  const detail = await get("rig", { rig });
  single = detail.single;
  show("rig");
  await showRig(detail);
  return detail.problem;
}

$("login").onsubmit = (event) => {
  event.preventDefault();
  rememberToken(event.target.elements.token.value);
  hurry();
};
addEventListener("hashchange", () => show(null));
for (const event of ["hashchange", "commanded", "visibilitychange"]) addEventListener(event, () => hurry());

for (;;) {
  const hurried = new Promise((resolve) => (hurry = resolve));
  try {
    report(await refresh());
  } catch (error) {
    if (error instanceof NeedsToken) show("login");
    report(error.message);
  }
  await Promise.race([hurried, new Promise((resolve) => document.hidden || setTimeout(resolve, POLL_MS))]);
}

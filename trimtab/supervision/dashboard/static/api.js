// The dashboard's server.

const PATIENCE_MS = 10_000;

export class NeedsToken extends Error {}

export function rememberToken(token) {
  localStorage.setItem("trimtab-token", token.trim());
}

export async function get(path, query = {}, options = {}) {
  const headers = { "Content-Type": "application/json" };
  const token = localStorage.getItem("trimtab-token");
  if (token) headers.Authorization = `Bearer ${token}`;
  let response, body;
  try {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    response = await fetch(`api/${path}?${new URLSearchParams(query)}`, { headers, signal, ...options });
    body = await response.json();
  } catch {
    throw new Error("The dashboard's server does not answer.");
  }
  if (response.status === 401) throw new NeedsToken(token ? body.error : "");
  if (!response.ok) throw new Error(body.error);
  return body;
}

export async function send(rig, command) {
  const reply = await get("command", { rig }, { method: "POST", body: JSON.stringify(command) });
  dispatchEvent(new Event("commanded"));
  if (!reply.ok) throw new Error(`Refused: ${reply.error}`);
}

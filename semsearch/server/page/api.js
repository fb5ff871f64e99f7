// Requests to the server. Every address is relative, so that the page also works under a proxy's sub-path.

const PATIENCE_MS = 30_000;

export async function api(name, { query = "", body, signal } = {}) {
  const token = sessionStorage.getItem("token");
  const headers = { ...(token && { Authorization: `Bearer ${token}` }), "Content-Type": "application/json" };
  signal = AbortSignal.any([AbortSignal.timeout(PATIENCE_MS), signal].filter(Boolean));
  const options = { headers, signal, ...(body && { method: "POST", body: JSON.stringify(body) }) };
  const response = await fetch(`api/${name}?${new URLSearchParams(query)}`, options);
  const answer = await response.json().catch(() => ({ error: `The server failed (${response.status}).` }));
  signal.throwIfAborted();
  if (response.status === 401) {
    document.getElementById("unlock").hidden = false;
    throw new Error(token ? "That is not the token." : "This index is locked. Enter its token above.");
  }
  if (!response.ok) throw new Error(answer.error ?? `The server failed (${response.status}).`);
  return answer;
}

export function explain(error) {
  const isSilent = error instanceof TypeError || error.name === "TimeoutError";
  return isSilent ? "The server does not answer. Is it still running?" : error.message;
}

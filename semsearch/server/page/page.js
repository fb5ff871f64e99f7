// The address holds the whole state. Text from the index reaches the page only as text nodes.

const PAGE = 10;
const MOST_HITS = 1000;
const MOST_MENUS = 50;
const AROUND = 1500;
const TYPING_MS = 150;

const $ = (id) => document.getElementById(id);
const menus = () => [...$("fields").querySelectorAll("select[name]")];
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const address = () => new URLSearchParams(location.search);
// Any other name or value is quoted, and then stands for just that text.
const quoted = (text) => (/^(\p{L}[\p{L}_-]*|0|[1-9]\d*)$/u.test(text) ? text : JSON.stringify(text));
const lines = (id) => $(id).value.split("\n").filter((line) => line.trim());
let running = new AbortController();
let typing;

async function api(name, { query = "", body, signal } = {}) {
  const token = sessionStorage.getItem("token");
  const headers = { ...(token && { Authorization: `Bearer ${token}` }), "Content-Type": "application/json" };
  const options = { headers, signal, ...(body && { method: "POST", body: JSON.stringify(body) }) };
  const response = await fetch(`api/${name}?${new URLSearchParams(query)}`, options);
  const answer = await response.json().catch(() => ({ error: `The server failed (${response.status}).` }));
  if (response.status === 401) {
    $("unlock").hidden = false;
    $("token").focus();
    throw new Error(token ? "That is not the token." : "");
  }
  signal?.throwIfAborted();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function say(message, failed = false) {
  $("status").textContent = message;
  $("status").classList.toggle("failed", failed);
}

function report(error) {
  if (error.name === "AbortError") return;
  say(error instanceof TypeError ? "The server does not answer. Is it still running?" : error.message, true);
}

function marked(text) {
  return Object.assign(document.createElement("mark"), { textContent: text });
}

// The form and the address

function readForm() {
  const state = new URLSearchParams();
  for (const name of ["q", "mode"]) {
    if ($(name).value) state.set(name, $(name).value);
  }
  for (const glob of lines("path")) state.append("path", glob);
  for (const condition of [...menus().map((menu) => menu.value), ...lines("where")]) {
    if (condition) state.append("where", condition);
  }
  if (!state.has("q")) {
    for (const name of ["like", "start"]) if (address().has(name)) state.set(name, address().get(name));
  }
  return state;
}

function fillForm(state = address()) {
  const conditions = new Set(state.getAll("where"));
  for (const name of ["q", "mode"]) $(name).value = state.get(name) ?? "";
  $("path").value = state.getAll("path").join("\n");
  for (const menu of menus()) {
    menu.value = [...menu.options].find((option) => conditions.delete(option.value))?.value ?? "";
  }
  $("where").value = [...conditions].join("\n");
}

function addMenus(fields) {
  for (const menu of menus()) menu.parentElement.remove();
  for (const [name, values] of Object.entries(fields).filter(([, values]) => values.length).slice(0, MOST_MENUS)) {
    values.sort(new Intl.Collator(undefined, { numeric: true }).compare);
    const menu = Object.assign(document.createElement("select"), { name });
    menu.append(new Option("any", ""), ...values.map((value) => new Option(value, `${quoted(name)}=${quoted(value)}`)));
    const label = document.createElement("label");
    label.append(name, menu);
    $("where").parentElement.before(label);
  }
}

function go(state, isNewPage = false) {
  clearTimeout(typing);
  history[isNewPage ? "pushState" : "replaceState"](null, "", String(state) ? `?${state}` : location.pathname);
  return search();
}

// Results

async function search(k = PAGE) {
  running.abort();
  const { signal } = (running = new AbortController());
  const state = address();
  const [text, like] = [state.get("q")?.trim(), state.get("like")];
  const filters = [...state].filter(([name]) => ["where", "path"].includes(name));
  const active = filters.length + state.has("mode");
  $("filter-count").textContent = active ? `(${active})` : "";
  document.title = text ? `${text} – semsearch` : "semsearch";
  const own = text ? { q: text, mode: state.get("mode") } : { id: like, start: state.get("start") };
  const query = [...Object.entries({ ...own, k, excerpts: true }).filter(([, value]) => value), ...filters];
  let hits = [];
  try {
    if (text || like) ({ hits } = await api(text ? "search" : "similar", { query, signal }));
    const found = hits.length ? counted(hits.length, "result") : "No results";
    const doubt = hits.length && hits.every((hit) => hit.weak) ? ", but none seems to be about this" : "";
    say(text ? found + doubt : like ? `${found} like ${like}` : "");
  } catch (error) {
    report(error);
  }
  if (signal.aborted) return;
  const focused = [...$("hits").children].findIndex((item) => item.contains(document.activeElement));
  $("hits").replaceChildren(...hits.map((hit) => card(hit, text)));
  if (focused >= 0) ($("hits").querySelectorAll(".title")[focused] ?? $("q")).focus();
  $("more").hidden = hits.length < k || k >= MOST_HITS;
}

function card(hit, query) {
  const item = $("hit").content.firstElementChild.cloneNode(true);
  const part = (name) => item.querySelector(`.${name}`);
  part("title").textContent = hit.heading ?? hit.id.split("/").at(-1);
  part("id").textContent = hit.path && !hit.id.startsWith(hit.path) ? `${hit.path}: ${hit.id}` : hit.id;
  part("at").textContent = hit.line ? ` · line ${hit.line}` : hit.page ? ` · page ${hit.page}` : "";
  part("excerpt").append(...hit.excerpt.map(([text, matches]) => (matches ? marked(text) : text)));
  part("title").onclick = () => toggleContext(hit, part).catch(report);
  part("excerpt").onclick = () => getSelection().isCollapsed && part("title").click();
  part("like").onclick = () => showSimilar(hit);
  offerVerdicts(hit, query, [...item.querySelectorAll(".verdict")]);
  return item;
}

async function toggleContext(hit, part) {
  const opening = part("context").hidden;
  if (opening) {
    const start = Math.max(0, hit.start - AROUND);
    const length = Math.min(hit.end + AROUND - start, 1e6);
    const found = await api("document", { query: { id: hit.id, start, length } });
    const letters = [...found.text]; // Offsets count code points, where JavaScript's strings do not.
    const cut = (from, to) => letters.slice(from - start, to - start).join("");
    part("context").replaceChildren(
      (start ? "…" : "") + cut(start, hit.start),
      marked(cut(hit.start, hit.end)),
      cut(hit.end, found.end) + (found.end < found.length ? "…" : ""),
    );
  }
  part("context").hidden = !opening;
  part("excerpt").hidden = opening;
  part("title").ariaExpanded = opening;
  if (opening) part("context").scrollTop = part("context").querySelector("mark").offsetTop - 72;
}

async function showSimilar(hit) {
  const state = readForm();
  state.delete("q");
  state.set("like", hit.id);
  state.set("start", hit.start);
  $("q").value = "";
  await go(state, true);
  scrollTo(0, 0);
  $("hits").querySelector(".title")?.focus();
}

function offerVerdicts(hit, query, buttons) {
  const key = JSON.stringify([query, hit.id, hit.start, hit.end]);
  const show = () => buttons.forEach((button) => (button.ariaPressed = button.value === sessionStorage.getItem(key)));
  for (const button of buttons) {
    button.hidden = !query;
    button.onclick = async () => {
      const right = button.ariaPressed === "true" ? null : button.value === "true";
      try {
        await api("feedback", { body: { query, id: hit.id, text: hit.text, right } });
        sessionStorage.setItem(key, right);
        show();
      } catch (error) {
        report(error);
      }
    };
  }
  show();
}

// Events

function moveFocus(event) {
  const stops = [$("q"), ...$("hits").querySelectorAll(".title")];
  const at = stops.indexOf(event.target.closest("li")?.querySelector(".title") ?? event.target);
  const isTyping = event.target.matches("input, select, textarea");
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
  if (step && at >= 0 && !event.target.matches(".context")) stops[at + step]?.focus();
  else if (["/", "Escape"].includes(event.key) && !isTyping) $("q").focus();
  else return;
  event.preventDefault();
}

async function start() {
  try {
    const [info, fields] = await Promise.all([api("info"), api("fields"), search()]);
    $("size").textContent = counted(info.documents, "document");
    $("unlock").hidden = true;
    const typed = readForm();
    addMenus(fields);
    fillForm(typed);
  } catch (error) {
    report(error);
  }
}

$("search").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(() => go(readForm()), TYPING_MS);
};
$("search").onsubmit = (event) => {
  event.preventDefault();
  go(readForm());
};
$("q").onkeydown = (event) => {
  if (event.key === "Enter" && !event.isComposing) go(readForm());
};
$("unlock").onsubmit = async (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("token").value.trim().replace(/[^ -~]/g, "?"));
  await start();
  if ($("unlock").hidden) $("q").focus();
};
$("more").onclick = async () => {
  const shown = $("hits").children.length;
  await search(Math.min(2 * shown, MOST_HITS));
  $("hits").querySelectorAll(".title")[shown]?.focus();
};
addEventListener("keydown", moveFocus);
addEventListener("popstate", () => {
  fillForm();
  search();
});
if (location.search) fillForm();
else go(readForm()); // Someone may have typed before this script arrived.
start();

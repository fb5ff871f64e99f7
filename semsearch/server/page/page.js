// The list of hits, and the browser's history. The address holds what is asked, and the history entry how it is viewed.

import { api, explain } from "./api.js";
import { Card } from "./card.js";
import { address, fillForm, readForm, setMenus, turnBox } from "./form.js";
import { $, counted } from "./text.js";

const PAGE = 10;
const MOST_HITS = 999; // One more is asked for, to know whether there are more.
const TYPING_MS = 150;
const SETTLING_MS = 300;

const titles = () => cards.map((card) => card.part("title"));
const remember = (view) => history.replaceState({ ...history.state, ...view }, "");
let cards = [];
let running = new AbortController();
let typing, refreshing, scrolling;

function say(message, failed = false) {
  $("status").textContent = message;
  $("status").classList.toggle("failed", failed);
}

// Hits that answer an earlier query are dimmed, and cannot be marked.
function setWaiting(isWaiting) {
  $("hits").ariaBusy = $("more").disabled = isWaiting;
  for (const card of cards) for (const button of card.verdicts) button.disabled = isWaiting;
  if (isWaiting) say("Searching…");
}

// History

function rememberView() {
  clearTimeout(scrolling);
  if ($("hits").ariaBusy === "true") return;
  remember({ scroll: scrollY, open: cards.flatMap((card, at) => (card.isOpen ? [at] : [])) });
}

// What is being typed is a draft, which the next letter replaces. Enter, or any use of its hits, keeps it.
function go(state, isDraft = false) {
  clearTimeout(typing);
  const replaces = history.state?.isDraft || String(state) === String(address());
  history[replaces ? "replaceState" : "pushState"]({ isDraft }, "", String(state) ? `?${state}` : location.pathname);
  return search();
}

async function restore() {
  const { k, open = [], scroll = 0 } = history.state ?? {};
  clearTimeout(typing);
  clearTimeout(scrolling);
  if (!(await search(k))) return;
  await Promise.all(cards.filter((_, at) => open.includes(at)).map((card) => card.attempt(() => card.open())));
  scrollTo(0, scroll);
}

// Results

function request(state) {
  const [q, id] = [state.get("q")?.trim(), state.get("like")];
  const filters = [...state].filter(([name]) => ["where", "path"].includes(name));
  const like = id ? ["similar", { id, start: state.get("start"), index: state.get("index") }] : [];
  const [name, own] = q ? ["search", { q, mode: state.get("mode") }] : like;
  const asked = Object.fromEntries(Object.entries(own ?? {}).filter(([, value]) => value));
  return { name: name ?? (filters.length ? "browse" : null), asked, filters };
}

function summary(hits, { name, asked }) {
  const found = hits.length ? counted(hits.length, "result") : "No results";
  if (name === "similar") return `${found} like ${asked.id}`;
  const doubt = hits.length && hits.every((hit) => hit.weak) ? ", but none seems to be about this" : "";
  return name ? found + doubt : "";
}

// Return whether the hits are shown. With `isMore`, the cards that are there stay as they are.
async function search(k = PAGE, isMore = false) {
  running.abort();
  const { signal } = (running = new AbortController());
  const wanted = request(address());
  const { name, asked, filters } = wanted;
  const active = filters.length + address().has("mode");
  $("filter-count").textContent = active ? `(${active})` : "";
  document.title = asked.q ? `${asked.q} – semsearch` : "semsearch";
  setWaiting(true);
  try {
    const query = [...Object.entries({ ...asked, k: k + 1, excerpts: true }), ...filters];
    const { hits } = name ? await api(name, { query, signal }) : { hits: [] };
    showCards(hits.slice(0, k), asked, isMore ? cards : []);
    $("more").hidden = hits.length <= k || k >= MOST_HITS;
    say(summary(hits.slice(0, k), wanted));
    remember({ k });
    refreshSoon();
    return true;
  } catch (error) {
    if (signal.aborted) return false;
    if (!isMore) showCards([]);
    $("more").hidden = !isMore;
    say(explain(error), true);
    return false;
  } finally {
    if (!signal.aborted) setWaiting(false);
  }
}

function showCards(hits, asked, kept = []) {
  const focused = cards.findIndex((card) => card.item.contains(document.activeElement));
  const isSame = (card, hit) => ["index", "id", "start", "text"].every((key) => card.hit[key] === hit[key]);
  cards = hits.map((hit) => kept.find((card) => isSame(card, hit)) ?? new Card(hit, asked, { showSimilar, showMark }));
  cards.forEach((card, at) => card.showMark(hits[at].mark));
  $("hits").replaceChildren(...cards.map((card) => card.item));
  if (focused >= 0) (titles()[focused] ?? $("q")).focus({ preventScroll: true });
}

// A mark is about a text, so all of an index's hits with that text share it.
function showMark(query, { index, text }, mark) {
  const sharing = cards.filter(({ asked, hit }) => asked.q === query && hit.index === index && hit.text === text);
  for (const card of sharing) card.showMark(mark);
}

async function showSimilar(hit) {
  const state = readForm();
  state.delete("q");
  state.set("like", hit.id);
  state.set("start", hit.start);
  state.set("index", hit.index);
  rememberView();
  fillForm(state);
  await go(state);
  scrollTo(0, 0);
  titles()[0]?.focus();
}

// The index may change while the page is open.
async function refresh() {
  const [info, fields] = await Promise.all([api("info"), api("fields")]);
  $("size").textContent = counted(info.documents, "document");
  $("unlock").hidden = true;
  setMenus(fields);
}

function refreshSoon() {
  clearTimeout(refreshing);
  refreshing = setTimeout(() => refresh().catch(() => {}), SETTLING_MS); // The next search would report a failure.
}

async function start() {
  try {
    await Promise.all([refresh(), restore()]);
  } catch (error) {
    say(explain(error), true);
  }
}

// Events

function moveFocus(event) {
  const stops = [$("q"), ...titles()];
  const at = stops.indexOf(event.target.closest("li")?.querySelector(".title") ?? event.target);
  const isTyping = event.target.matches("input, select, textarea");
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
  if (step && at >= 0 && !event.target.matches(".context")) stops[at + step]?.focus();
  else if (["/", "Escape"].includes(event.key) && !isTyping) $("q").focus();
  else return;
  event.preventDefault();
}

$("search").oninput = () => {
  rememberView();
  turnBox();
  running.abort();
  setWaiting(true);
  clearTimeout(typing);
  typing = setTimeout(() => go(readForm(), true), TYPING_MS);
};
$("search").onsubmit = (event) => event.preventDefault();
$("q").onkeydown = (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  go(readForm());
  if (!$("unlock").hidden) $("token").focus();
};
$("unlock").onsubmit = async (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("token").value.trim().replace(/[^ -~]/g, "?"));
  await start();
  if ($("unlock").hidden) $("q").focus();
};
$("more").onclick = async (event) => {
  const shown = cards.length;
  if (event.detail > 1) return;
  if (await search(Math.min(2 * shown, MOST_HITS), true)) titles()[shown]?.focus();
};
$("results").addEventListener("click", () => remember({ isDraft: false }), { capture: true });
$("filters").ontoggle = refreshSoon;
addEventListener("focus", refreshSoon);
addEventListener("keydown", moveFocus);
addEventListener("pagehide", rememberView);
addEventListener("scroll", () => {
  clearTimeout(scrolling);
  scrolling = setTimeout(rememberView, SETTLING_MS);
});
addEventListener("popstate", () => {
  fillForm();
  restore();
});
history.scrollRestoration = "manual";
if (location.search) fillForm();
else if ($("q").value) go(readForm(), true); // Someone has typed before this script arrived.
start();

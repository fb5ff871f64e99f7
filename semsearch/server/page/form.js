// The search form, to and from the parameters of the page's address.

import { $, direction, element } from "./text.js";

const MOST_MENUS = 50;

const menus = () => [...$("fields").querySelectorAll("select[name]")];
const entered = (id) => $(id).value.split("\n").filter((line) => line.trim());
// Any other name or value is quoted, and then stands for just that text.
const quoted = (text) => (/^(\p{L}[\p{L}_-]*|0|[1-9]\d*)$/u.test(text) ? text : JSON.stringify(text));
let shownFields;

export const address = () => new URLSearchParams(location.search);
export const turnBox = () => ($("q").dir = direction($("q").value));

export function readForm() {
  const state = new URLSearchParams();
  for (const name of ["q", "mode"]) {
    if ($(name).value) state.set(name, $(name).value);
  }
  for (const glob of entered("path")) state.append("path", glob);
  for (const condition of [...menus().map((menu) => menu.value), ...entered("where")]) {
    if (condition) state.append("where", condition);
  }
  if (!state.has("q")) {
    for (const name of ["like", "start", "index"]) if (address().has(name)) state.set(name, address().get(name));
  }
  return state;
}

export function fillForm(state = address()) {
  for (const name of ["q", "mode"]) $(name).value = state.get(name) ?? "";
  $("path").value = state.getAll("path").join("\n");
  fillConditions(state.getAll("where"));
  turnBox();
}

function fillConditions(all) {
  const conditions = new Set(all);
  for (const menu of menus()) {
    menu.value = [...menu.options].find((option) => conditions.delete(option.value))?.value ?? "";
  }
  $("where").value = [...conditions].join("\n");
}

// Menus that have not changed are left alone, as one of them may be open.
export function setMenus(fields) {
  const offered = Object.entries(fields).filter(([name, values]) => values.length && !name.startsWith("_"));
  if (shownFields === (shownFields = JSON.stringify(offered))) return;
  const [conditions, focused] = [readForm().getAll("where"), document.activeElement.name];
  for (const menu of menus()) menu.parentElement.remove();
  for (const [name, values] of offered.slice(0, MOST_MENUS)) {
    values.sort(new Intl.Collator(undefined, { numeric: true }).compare);
    const options = values.map((value) => new Option(value, `${quoted(name)}=${quoted(value)}`));
    const menu = element("select", { name }, new Option("any", ""), ...options);
    $("where").parentElement.before(element("label", {}, name, menu));
    if (name === focused) menu.focus();
  }
  fillConditions(conditions);
}

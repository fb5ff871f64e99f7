// One hit: its excerpt, its place in its document, that document's other matches, and its mark.

import { api, explain } from "./api.js";
import { $, element, lines, show } from "./text.js";

const AROUND = 1500;
const FURTHER = 10_000;
const LONGEST_STRETCH = 1_000_000;
const MOST_OTHERS = 20;
const LONGEST_VALUE = 200;

const place = (hit) => (hit.line ? `line ${hit.line}` : hit.page ? `page ${hit.page}` : "");
const excerpt = (hit) => hit.excerpt.map(([text, matches]) => (matches ? element("mark", {}, text) : text));

function title({ heading, metadata, path, id }) {
  const ownTitle = typeof metadata.title === "string" && metadata.title.trim();
  // Only a file's id is a path. Any other may be an address, or a number with slashes.
  return heading?.trim() || ownTitle || (path && id.startsWith(path) ? id.slice(path.lastIndexOf("/") + 1) : id);
}

function metadata(hit) {
  const entries = Object.entries(hit.metadata).filter(([name, value]) => !name.startsWith("_") && (value ?? "") !== "");
  return entries.map(([name, value]) => {
    const text = [value].flat().map((own) => (typeof own === "object" ? JSON.stringify(own) : own)).join(", ");
    const shown = element("dd");
    show(shown, text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}…` : text);
    return element("div", {}, element("dt", { dir: "auto" }, name), shown);
  });
}

// Offsets count code points, where JavaScript's strings do not.
async function read({ id, index }, start, end) {
  const found = await api("document", { query: { id, index, start, length: Math.min(end - start, LONGEST_STRETCH) } });
  const letters = [...found.text];
  return { ...found, cut: (from, to) => letters.slice(from - found.start, to - found.start).join("") };
}

// Read around a passage. If its document has been indexed again, the passage may have moved, or be gone.
async function readAround(passage, before, after, mayHaveMoved = true) {
  const found = await read(passage, Math.max(0, passage.start - before), passage.end + after);
  if (found.cut(passage.start, passage.end) === passage.text) return found;
  const from = Math.max(0, passage.start - LONGEST_STRETCH / 2);
  const wide = mayHaveMoved && (await read(passage, from, Infinity));
  const at = wide ? wide.text.indexOf(passage.text) : -1;
  if (at < 0) throw new Error("This passage is no longer in its document. Search again.");
  const start = wide.start + [...wide.text.slice(0, at)].length;
  Object.assign(passage, { start, end: start + passage.end - passage.start });
  return readAround(passage, before, after, false);
}

export class Card {
  // `asked` has the parameters of the search that found the hit. `page` hears of marks, and of "More like this".
  constructor(hit, asked, page) {
    Object.assign(this, { hit, asked, page, item: $("hit").content.firstElementChild.cloneNode(true) });
    show(this.part("title"), title(hit));
    show(this.part("excerpt"), ...excerpt(hit));
    this.part("id").textContent = hit.path && !hit.id.startsWith(hit.path) ? `${hit.path}: ${hit.id}` : hit.id;
    this.part("at").textContent = place(hit) && ` · ${place(hit)}`;
    this.part("metadata").append(...metadata(hit));
    this.on(this.part("title"), () => (this.isOpen ? this.setOpen(false) : this.open()));
    this.on(this.part("excerpt"), () => getSelection().isCollapsed && this.open());
    this.on(this.part("earlier"), () => this.readOn(FURTHER, 0));
    this.on(this.part("later"), () => this.readOn(0, FURTHER));
    this.on(this.part("like"), () => page.showSimilar(hit));
    this.verdicts = [...this.item.querySelectorAll(".verdict")];
    for (const button of this.verdicts) {
      button.hidden = !asked.q;
      this.on(button, () => this.mark(button.value === hit.mark ? null : button.value));
    }
    this.showMark(hit.mark);
  }

  part(name) {
    return this.item.querySelector(`.${name}`);
  }

  // The second click of a double click is ignored: by then another hit may lie under the pointer.
  on(target, action) {
    target.onclick = (event) => event.detail > 1 || this.attempt(action);
  }

  // A failure is told in the card, where the user is looking.
  async attempt(action) {
    this.item.ariaBusy = true;
    try {
      await action();
      this.part("problem").textContent = "";
    } catch (error) {
      this.part("problem").textContent = explain(error);
      this.part("problem").scrollIntoView({ block: "nearest" });
    }
    this.item.ariaBusy = false;
  }

  get isOpen() {
    return !this.part("reading").hidden;
  }

  setOpen(isOpen) {
    this.part("reading").hidden = !isOpen;
    this.part("excerpt").hidden = this.part("title").ariaExpanded = isOpen;
  }

  // All of it appears at once, so that no button moves away under the pointer.
  async open() {
    await this.showPassage(this.hit, this.asked.q && this.listOthers());
  }

  async showPassage(passage, meanwhile) {
    await Promise.all([this.showStretch(passage, AROUND, AROUND), meanwhile]);
    this.setOpen(true);
    this.part("context").scrollTop = this.part("context").querySelector("mark").offsetTop - 72;
  }

  async showStretch(passage, before, after) {
    const found = await readAround(passage, before, after);
    this.stretch = { passage, before, after };
    show(
      this.part("context"),
      ...lines((found.start ? "…" : "") + found.cut(found.start, passage.start)),
      element("mark", {}, ...lines(passage.text)),
      ...lines(found.cut(passage.end, found.end) + (found.end < found.length ? "…" : "")),
    );
    this.part("earlier").hidden = !found.start;
    this.part("later").hidden = found.end >= found.length;
  }

  // The box scrolls to where the text that was there meets the new.
  async readOn(earlier, later) {
    const [{ passage, before, after }, box] = [this.stretch, this.part("context")];
    const height = box.scrollHeight;
    await this.showStretch(passage, before + earlier, after + later);
    box.scrollTop = (later ? height : box.scrollHeight - height) - box.clientHeight / 2;
    box.focus({ preventScroll: true });
  }

  async listOthers() {
    const where = JSON.stringify({ $id: this.hit.id });
    const query = { ...this.asked, where, per_document: 0, k: MOST_OTHERS, excerpts: true };
    const { hits } = await api("search", { query });
    const isOther = ({ weak, index, text }) => !weak && index === this.hit.index && text !== this.hit.text;
    const others = hits.filter(isOther).map((other) => {
      const [button, text] = [element("button", { className: "other" }), element("span", { className: "line" })];
      show(text, ...excerpt(other));
      button.append(element("small", {}, [other.heading, place(other)].filter(Boolean).join(" · ")), text);
      this.on(button, () => this.showPassage(other).then(() => this.part("context").focus()));
      return button;
    });
    this.part("others").hidden = !others.length;
    this.part("others").replaceChildren(element("h3", {}, "Other matches in this document"), ...others);
  }

  async mark(mark) {
    const { id, index, text } = this.hit;
    await api("feedback", { body: { query: this.asked.q, id, index, text, right: mark && mark === "right" } });
    this.page.showMark(this.asked.q, this.hit, mark);
  }

  showMark(mark) {
    this.hit.mark = mark;
    for (const button of this.verdicts) button.ariaPressed = button.value === mark;
  }
}

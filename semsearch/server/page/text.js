// Text from the index reaches the page only as text nodes.

const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]/u;

export const $ = (id) => document.getElementById(id);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// That of most of the words. A browser goes by the first letter, which is often that of a product's name.
export function direction(text) {
  const words = text.split(/\s+/).filter((word) => /\p{L}/u.test(word));
  const own = words.filter((word) => RIGHT_TO_LEFT.test(word)).length;
  return words.length ? (2 * own >= words.length ? "rtl" : "ltr") : "";
}

export function show(target, ...pieces) {
  target.replaceChildren(...pieces);
  target.dir = direction(target.textContent);
}

// Each line has a direction of its own.
export const lines = (text) =>
  (text.match(/[^\n]*\n|[^\n]+/g) ?? []).map((line) => element("span", { className: "line", dir: direction(line) }, line));

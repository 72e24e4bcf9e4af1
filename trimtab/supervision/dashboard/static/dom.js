// Whatever comes from a rig enters the page through `write`, as text and never as markup.

const TOAST_MS = 6000;
let toastTimer;

export const $ = (id) => document.getElementById(id);

export function write(element, value) {
  const text = String(value ?? "");
  if (element.textContent !== text) element.textContent = text;
}

export function fill(element, texts) {
  for (const [slot, text] of Object.entries(texts)) write(element.querySelector(`[data-slot="${slot}"]`), text);
}

export function announce(element, text) {
  write(element, text);
  element.hidden = !text;
}

export function toast(text) {
  announce($("toast"), text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => announce($("toast"), ""), TOAST_MS);
}

// One child per item. A child lives as long as its key, so that a tap never lands on another item's row.
export function list(container, template, items, update) {
  const unused = new Map([...container.children].map((child) => [child.key, child]));
  const children = items.map((item) => {
    const child = unused.get(item.key) ?? $(template).content.firstElementChild.cloneNode(true);
    unused.delete(item.key);
    child.key = item.key;
    update(child, item);
    return child;
  });
  const unchanged = children.length === container.children.length && children.every((child, i) => child === container.children[i]);
  if (!unchanged) container.replaceChildren(...children);
}

// A card of rows that shows only the first few, with a filter and a button for more.
export function panel(id, { title, template, first, update }) {
  const card = $(id);
  card.prepend($("panel").content.cloneNode(true));
  fill(card, { title });
  const [filter, rows, more] = ["input", ".rows", ".more"].map((selector) => card.querySelector(selector));
  let items = [];
  let most = first;

  function draw() {
    filter.hidden = items.length <= first;
    const word = filter.hidden ? "" : filter.value.trim().toLowerCase();
    const matching = items.filter((item) => item.key.toLowerCase().includes(word));
    list(rows, template, matching.slice(0, most), update);
    announce(more, matching.length > most ? `Show more (${matching.length - most})` : "");
    card.hidden = !items.length;
  }

  filter.ariaLabel = `Filter ${title.toLowerCase()}`;
  filter.oninput = draw;
  more.onclick = () => {
    most *= 4;
    draw();
  };
  return (latest) => {
    items = latest;
    draw();
  };
}

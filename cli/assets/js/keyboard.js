// Single-key shortcuts. An element claims a key with `aria-keyshortcuts`.

import { openDialog } from "./dialog.js";
import { h } from "./dom.js";

const SHORTCUTS = {
  o: "Overview",
  e: "Events",
  "/": "Find an event by id",
  f: "Filter by type",
  s: "Search the bodies",
  x: "Select the row",
  "j k": "Next or previous row",
  "n p": "Next or previous page",
  r: "Replay or release",
  b: "Show or hide the body",
  d: "Compare with a variant",
  l: "Live updates on or off",
  t: "Light or dark",
  "?": "This list",
};

/** @param {KeyboardEvent} event */
export function handleKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog")) return;
  if (target instanceof Element && target.matches("input:not([type=checkbox]), select")) return;
  if (key === "x") return document.activeElement?.closest("tr")?.querySelector("input")?.click();
  if (key === "j" || key === "k") return moveFocus(key === "j" ? 1 : -1);

  const owner = document.querySelector(`[aria-keyshortcuts="${CSS.escape(key)}"]`);
  if (!(owner instanceof HTMLElement) || event.repeat) return;
  event.preventDefault();
  owner.focus();
  owner.click();
}

export function showShortcuts() {
  const lines = Object.entries(SHORTCUTS).map(([keys, meaning]) => [
    h(
      "dt",
      {},
      keys.split(" ").map((key) => h("kbd", {}, key)),
    ),
    h("dd", {}, meaning),
  ]);
  openDialog("Keyboard shortcuts").show(h("dl", { class: "shortcuts" }, lines), "Close");
}

/** @param {number} step */
function moveFocus(step) {
  const rows = [...document.querySelectorAll("a")].filter((link) => link.matches(".row-link"));
  const current = rows.findIndex((row) => row.closest("tr")?.contains(document.activeElement));
  rows[current < 0 ? 0 : current + step]?.focus();
}

// Pieces that several pages use.

import { ApiError, search } from "./api.js";
import { h } from "./dom.js";
import { relative, sentence } from "./format.js";

/** @param {Params} filter */
export const eventsLink = (filter) => `#/events${search(filter)}`;

/** @param {string} key */
export const eventLink = (key) => `#/event${search({ key })}`;

/** The words of `pokea status` for two stored states. @type {Record<string, string>} */
const PLAIN_WORDS = { well: "active", stalled: "timing out" };

/** @param {string} state */
export const stateName = (state) => PLAIN_WORDS[state] ?? state;

/** @param {string} state */
export const badge = (state) => h("span", { class: "badge", "data-state": state }, stateName(state));

/** @param {string} time */
export const when = (time, format = relative) => h("time", { datetime: time, title: time }, format(time));

/** @param {Child[]} text */
export const mono = (...text) => h("bdi", { class: "mono" }, text);

/**
 * A double click counts once, since the first may have changed what the button does.
 * @param {string} label
 * @param {() => unknown} action
 */
export function button(label, action, attributes = {}) {
  /** @param {MouseEvent} click */
  const onclick = (click) => click.detail > 1 || action();
  return h("button", { type: "button", "data-key": label, onclick, ...attributes }, label);
}

/** @param {string} title @param {Child} tools @param {Child[]} content */
export function card(title, tools, ...content) {
  const header = h("header", {}, h("h2", {}, title), tools);
  return h("section", { class: "card", "aria-label": title, "data-key": title }, header, content);
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => string} key
 * @param {[heading: string, kind: string, cell: (row: Row) => Child][]} columns
 */
export function table(rows, key, columns) {
  const headings = columns.map(([heading, kind]) => h("th", { class: kind, scope: "col" }, heading));
  const lines = rows.map((row) => {
    const cells = columns.map(([heading, kind, cell]) =>
      h("td", { class: kind, "data-heading": heading }, cell(row)),
    );
    return h("tr", { "data-key": key(row) }, cells);
  });
  const whole = h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, lines));
  return h("div", { class: "scroll" }, whole);
}

/** @param {Summary[]} events @param {(event: Summary) => Child} [tick] Draws a row's checkbox. */
export function eventTable(events, tick = () => null) {
  /** @param {Summary} event */
  const link = (event) => h("a", { class: "row-link", href: eventLink(event.key) }, mono(event.id));
  return table(events, (event) => event.key, [
    ["", "tick", tick],
    ["State", "state", (event) => badge(event.state)],
    ["Type", "clip type", (event) => h("bdi", {}, event.type || "–")],
    ["Id", "clip id", (event) => [event.variant && h("span", { class: "tag" }, "variant"), link(event)]],
    ["Source", "source", (event) => event.source],
    ["To", "to", destinations],
    ["Attempts", "number attempts", (event) => String(event.attempts)],
    ["Received", "number received", (event) => when(event.received)],
  ]);
}

/** Each destination in its delivery's colour, with that state if it differs from the row's. @param {Summary} event */
function destinations({ state, delivery_states }) {
  return Object.entries(delivery_states).map(([name, own]) =>
    h("span", { "data-state": own, title: own }, name, own !== state && ` (${own})`),
  );
}

/** A problem that belongs on the first screen. @param {string} name @param {string} problem */
export const alertLine = (name, problem) => h("li", {}, h("strong", {}, name), ` ${problem}`);

/** @param {string} title @param {Child} advice @param {Child} [action] */
export function empty(title, advice, action) {
  return h("div", { class: "empty" }, h("h3", {}, title), h("p", {}, advice), action);
}

export function loading() {
  const lines = [1, 2, 3].map(() => h("span"));
  return h("div", { class: "loading", role: "progressbar", "aria-label": "Loading" }, lines);
}

/** @param {unknown} error @param {() => unknown} retry */
export function failure(error, retry) {
  const status = error instanceof ApiError && error.status;
  if (status === 401) {
    const commands = [h("code", {}, "pokea dev"), " or ", h("code", {}, "pokea console")];
    const advice = ["Open the link that ", commands, " printed. Each run has a new one."];
    return empty("The console is locked", advice);
  }
  if (status === 400 || status === 404) {
    const title = status === 404 ? "Not found" : "This link is not valid";
    return empty(title, sentence(error), h("a", { class: "button", href: "#/events" }, "All events"));
  }
  return empty("This could not be loaded", sentence(error), button("Try again", retry));
}

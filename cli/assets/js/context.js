// An event's query and headers. They are not read until a person asks.

import { get } from "./api.js";
import { reveal } from "./body.js";
import { h, render } from "./dom.js";
import { button, card, mono } from "./parts.js";

/**
 * Returns the function that draws the request's card into `slot`.
 * @param {Element} slot
 * @param {AbortSignal} signal
 */
export function contextCard(slot, signal) {
  /** @type {EventDetails | undefined} */
  let drawn;
  let shown = new AbortController();

  /** @param {EventDetails} event @param {Child} tools @param {Child} content */
  function draw(event, tools, content) {
    const cut = event.cut.length > 0 && h("p", { class: "note" }, `Not kept: ${event.cut.join(", ")}.`);
    render(slot, card("Query and headers", h("div", {}, tools), content, cut));
  }

  /** @param {EventDetails} event */
  function hide(event) {
    shown.abort();
    const note = event.erased ? "They have been erased." : "They are loaded only on request.";
    const tools = !event.erased && button("Show headers", () => show(event), { "data-key": "toggle" });
    draw(event, tools, h("p", { class: "note" }, note));
  }

  /** @param {EventDetails} event */
  function show(event) {
    shown = new AbortController();
    const load = (/** @type {AbortSignal} */ until) => get("context", { key: event.key }, until).then(facts);
    return reveal(load, AbortSignal.any([signal, shown.signal]), (content) =>
      draw(
        event,
        button("Hide headers", () => hide(event), { "data-key": "toggle" }),
        content,
      ),
    );
  }

  return (/** @type {EventDetails} */ event) => {
    if (drawn?.erased !== event.erased) hide(event);
    drawn = event;
  };
}

/** @param {RequestContext} context */
function facts({ method, query, headers, forwarded, envelope }) {
  /** @param {string} name @param {Child} value */
  const line = (name, value) => [h("dt", {}, name), h("dd", {}, value)];
  return h(
    "dl",
    { class: "facts" },
    line("Method", method),
    query !== "" && line("Query", mono(query)),
    envelope !== null && line("Envelope", mono(JSON.stringify(envelope))),
    Object.entries(headers).map(([name, value]) =>
      line(name, [mono(value), !forwarded.includes(name) && h("small", {}, " not forwarded")]),
    ),
  );
}

// What each of today's routes makes of an event and, on request, what its destination gets.

import { get } from "./api.js";
import { formatted, reveal } from "./body.js";
import { h, multiline, render } from "./dom.js";
import { button, card, failure, mono } from "./parts.js";

/** Each verdict's words, and the state whose colour it borrows. */
const VERDICTS = {
  taken: ["takes it", "done"],
  other_type: ["other types", "superseded"],
  not_met: ["condition is false", "unrouted"],
  failed: ["fails", "dead"],
};

/**
 * Returns the function that draws the routes' card into `slot`.
 * @param {Element} slot
 * @param {AbortSignal} signal
 */
export function routesCard(slot, signal) {
  /** @type {EventDetails | undefined} */
  let drawn;

  /** @param {string} key */
  async function draw(key) {
    const content = await get("routes", { key }, signal).then(
      (routes) => routes.length > 0 && list(key, routes, signal),
      (error) => failure(error, () => draw(key)),
    );
    render(slot);
    if (content && !signal.aborted) render(slot, card("Today's routes", null, content));
  }

  // Verdicts change only by erasure, and each costs a run of the expressions.
  return (/** @type {EventDetails} */ event) => {
    if (drawn?.erased !== event.erased) draw(event.key);
    drawn = event;
  };
}

/** @param {string} key @param {RouteVerdict[]} routes @param {AbortSignal} signal */
function list(key, routes, signal) {
  const items = routes.map((route) => {
    const [words, state] = VERDICTS[route.verdict];
    const [tools, shown] = [h("span", { class: "preview" }), h("section")];
    if (route.verdict === "taken" && !route.lacks_state) offerPreview(key, route, tools, shown, signal);
    return h(
      "li",
      { "data-key": route.route },
      h(
        "div",
        {},
        h("strong", {}, `Route ${route.route} to ${route.to}`),
        h("span", { class: "badge", "data-state": state }, words),
        tools,
      ),
      route.when && h("small", {}, "when ", mono(multiline(route.when))),
      route.error && h("small", {}, mono(route.error), `: ${route.reason}`),
      route.verdict === "taken" && h("small", {}, sends(route)),
      shown,
    );
  });
  return h("ul", { class: "variants" }, items);
}

/** @param {RouteVerdict} route */
function sends({ transforms, reconciles, lacks_state }) {
  if (lacks_state) return "Its transform uses the state that each attempt fetches.";
  if (transforms) return "It sends the result of its transform.";
  return reconciles ? "It sends the body with the state that each attempt fetches." : "It sends the body.";
}

/**
 * @param {string} key
 * @param {RouteVerdict} route
 * @param {Element} tools
 * @param {Element} shown
 * @param {AbortSignal} signal
 */
function offerPreview(key, route, tools, shown, signal) {
  /** @param {AbortSignal} until */
  async function load(until) {
    const body = await get("preview", { key, route: route.route }, until);
    return body ? formatted(body) : h("p", { class: "note" }, "This route no longer takes the event.");
  }
  function hide() {
    render(shown);
    render(tools, button("Preview", show, { "data-key": "preview" }));
  }
  function show() {
    const hidden = new AbortController();
    const close = () => {
      hidden.abort();
      hide();
    };
    render(tools, button("Hide preview", close, { "data-key": "preview" }));
    return reveal(load, AbortSignal.any([signal, hidden.signal]), (it) => render(shown, it));
  }
  hide();
}

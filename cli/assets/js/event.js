// One event's page.

import { deliverByHand, release, repeat } from "./actions.js";
import { get } from "./api.js";
import { bodyCard, comparison } from "./body.js";
import { bulk } from "./bulk.js";
import { contextCard } from "./context.js";
import { h, render } from "./dom.js";
import { moment, plural, size } from "./format.js";
import { watch } from "./live.js";
import { badge, button, card, eventLink, eventTable, eventsLink, mono, when } from "./parts.js";
import { routesCard } from "./routes.js";
import { timeline } from "./timeline.js";

/** @param {Visit} visit */
export function eventPage(visit) {
  const { key = "" } = visit.query;
  const [top, history, facts] = [h("div"), h("div", { class: "stack" }), h("div", { class: "stack" })];
  const [variants, body] = [h("div", { class: "stack" }), h("div", { class: "stack" })];
  const context = h("div", { class: "stack" });
  const drawContext = contextCard(context, visit.signal);
  const drawVariants = comparison(variants, visit.signal);
  const routes = h("div", { class: "stack" });
  const drawRoutes = routesCard(routes, visit.signal);
  const drawBody = bodyCard(body, visit.signal);
  render(
    visit.page,
    top,
    h(
      "div",
      { class: "columns" },
      h("div", { class: "stack" }, history, routes, variants, body, context),
      facts,
    ),
  );
  watch(visit, top, async () => {
    const event = await get("details", { key }, visit.signal);
    render(top, heading(event, visit.inbox));
    render(
      history,
      card("Timeline", null, timeline(event)),
      event.effects.length > 0 &&
        h("div", { class: "events" }, card("Effects", null, eventTable(event.effects))),
    );
    render(facts, details(event), event.deliveries.length > 0 && deliveries(event));
    drawVariants(event);
    drawRoutes(event);
    drawBody(event);
    drawContext(event);
  });
}

/** @param {EventDetails} event @param {Inbox} inbox */
function heading(event, inbox) {
  const { source, state, key } = event;
  const unfinished = ["dead", "held", "retrying", "pending"].includes(state);
  const stranded = event.source_removed && state !== "done" && state !== "erased";
  const main = { class: "primary", "aria-keyshortcuts": "r" };
  const replayable = (state === "unrouted" && !event.source_removed) || event.deliveries.some(canReplay);
  return [
    h(
      "nav",
      { class: "trail", "aria-label": "Breadcrumb" },
      h("a", { href: eventsLink({}) }, "Events"),
      " / ",
      h("a", { href: eventsLink({ source }) }, source),
    ),
    h(
      "div",
      { class: "heading" },
      h("h1", {}, h("bdi", {}, event.type || "Event without a type")),
      badge(state),
      unfinished && button("Dismiss", () => bulk("dismiss", {}, [key])),
      stranded && button("Deliver to…", () => deliverByHand(event, inbox), main),
      event.releasable &&
        !event.source_removed &&
        button("Release", () => release(event), replayable ? {} : main),
      replayable && button("Replay", () => bulk("replay", {}, [key]), main),
    ),
    h("p", { class: "event-id" }, mono(event.id)),
  ];
}

/** @param {EventDetails} batch */
function itemsLink({ key, source, received }) {
  return eventsLink({ source, batch: key, since: received, oldest_first: "true" });
}

/** @param {Delivery} delivery */
function canReplay({ state, destination_removed }) {
  return !destination_removed && (state === "dead" || state === "retrying" || state === "dismissed");
}

/** @param {EventDetails} event */
function details(event) {
  /** @type {[string, Child][]} */
  const facts = [
    ["Received", when(event.received, moment)],
    ["Source", event.source + (event.source_removed ? " (not in pokea.toml)" : "")],
    ["Size", size(event.size)],
    ["Content type", event.content_type && h("bdi", {}, event.content_type)],
    ["Callback", event.reference && mono(event.reference)],
    ["Items", event.items !== null && h("a", { href: itemsLink(event) }, plural(event.items, "event"))],
    ["Part of", event.batch && h("a", { href: eventLink(event.batch) }, "A batch")],
    ["Repeats", event.repeats && h("a", { href: eventLink(event.repeats) }, "The earlier event")],
    ["Emitted for", event.cause && h("a", { href: eventLink(event.cause) }, "Another event")],
    ["Expires", event.expires ? when(event.expires, moment) : "No date set"],
    ["Key", mono(event.key)],
  ];
  const lines = facts.map(([name, value]) => value && [h("dt", {}, name), h("dd", {}, value)]);
  return card("Details", null, h("dl", { class: "facts" }, lines));
}

/** @param {EventDetails} event */
function deliveries(event) {
  const items = event.deliveries.map((delivery) => {
    const { destination, state, destination_removed: removed } = delivery;
    const repeatable = !removed && !event.erased && state === "done";
    const alone = event.deliveries.filter(canReplay).length === 1;
    return h(
      "li",
      { "data-key": destination },
      h(
        "div",
        {},
        h("strong", {}, destination),
        badge(state),
        canReplay(delivery) &&
          !alone &&
          button("Replay only this", () => bulk("replay", { destination }, [event.key])),
        event.deliveries.length > 1 &&
          ["dead", "retrying", "pending"].includes(state) &&
          button("Dismiss only this", () => bulk("dismiss", { destination }, [event.key])),
        repeatable && button("Send again", () => repeat(event, destination)),
      ),
      h(
        "small",
        {},
        plural(delivery.attempts, "attempt"),
        delivery.route !== null && ` · route ${delivery.route}`,
        removed && " · not in pokea.toml",
        " · idempotency key",
      ),
      mono(delivery.idempotency_key),
    );
  });
  return card("Deliveries", null, h("ul", { class: "deliveries" }, items));
}

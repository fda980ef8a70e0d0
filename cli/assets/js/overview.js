// The first page: what arrives, what waits, and what needs a person.

import { pause, resume } from "./actions.js";
import { get } from "./api.js";
import { bulk } from "./bulk.js";
import { h, render } from "./dom.js";
import { age, count, duration, sentence } from "./format.js";
import { watch } from "./live.js";
import { alertLine, badge, button, card, empty, eventsLink, stateName, table } from "./parts.js";
import { arrivalAlerts, lastEvent, refusalsCard } from "./refusals.js";
import { trafficCard } from "./traffic.js";

/** @param {Visit} visit */
export function overviewPage(visit) {
  const { page, inbox, signal } = visit;
  const [totals, tables] = [h("div", { class: "totals" }), h("div", { class: "stack tables" })];
  const alerts = h("ul", { class: "alerts", "aria-label": "Problems" });
  render(page, h("h1", {}, "Overview"), alerts, totals, trafficCard(visit), tables);
  watch(visit, totals, async () => {
    const [status, arrivals] = await Promise.all([get("status", {}, signal), get("arrivals", {}, signal)]);
    render(alerts, arrivalAlerts(arrivals), destinationAlerts(status));
    render(totals, tiles(status.total));
    render(tables, destinations(inbox, status), sources(inbox, status, arrivals), refusalsCard(arrivals));
  });
}

/** @param {Status} status */
function destinationAlerts({ destinations, troubles }) {
  return Object.entries(destinations).map(([name, { health, paused, removed }]) => {
    const cause = Object.hasOwn(troubles, name) ? sentence(troubles[name]) : "";
    return health !== "well" && !paused && !removed && alertLine(name, `is ${stateName(health)}. ${cause}`);
  });
}

/** @param {SourceStatus} total */
function tiles({ backlog, oldest_pending, dead, held, unrouted }) {
  /** @param {string} title @param {Count} value @param {State} state @param {Child} note */
  const tile = (title, value, state, note) => {
    const attributes = { class: "card tile", "aria-label": title, "data-state": value.count > 0 && state };
    const figure = h("strong", {}, count(value));
    const link = state === "pending" ? figure : h("a", { href: eventsLink({ state }) }, figure);
    return h("section", attributes, h("h2", {}, title), link, h("p", {}, note));
  };
  const waiting = oldest_pending && [
    `Oldest ${age(oldest_pending)} · `,
    h("a", { href: eventsLink({ state: "pending" }) }, "pending"),
    " · ",
    h("a", { href: eventsLink({ state: "retrying" }) }, "retrying"),
  ];
  return [
    tile("Backlog", backlog, "pending", waiting ?? "Nothing is waiting"),
    tile("Dead", dead, "dead", "Deliveries that failed for good"),
    tile("Held", held, "held", "Events that await release"),
    tile("Unrouted", unrouted, "unrouted", "Events that no route takes"),
  ];
}

/** @param {Inbox} inbox @param {Status} status */
function destinations(inbox, status) {
  const rows = Object.entries(status.destinations).map(([name, it]) => ({ name, ...it }));
  if (rows.length === 0) {
    const advice = ["Add a destination and a route to ", h("code", {}, "pokea.toml"), "."];
    return card("Destinations", null, empty("No destinations", advice));
  }
  /** @param {(typeof rows)[number]} row */
  const actions = ({ name, dead, paused, removed }) =>
    !removed && [
      dead.count > 0 && button("Replay dead", () => bulk("replay", { destination: name, state: "dead" })),
      button(paused ? "Resume" : "Pause", () => (paused ? resume : pause)(name), { "data-key": "pause" }),
    ];
  return card(
    "Destinations",
    null,
    table(rows, (row) => row.name, [
      [
        "Name",
        "clip",
        (row) =>
          named(
            row.name,
            row.removed ? "Not in pokea.toml" : inbox.destinations[row.name],
            status.troubles[row.name],
          ),
      ],
      ["State", "state", (row) => badge(row.removed ? "removed" : row.paused ? "paused" : row.health)],
      ["Pace", "pace", (row) => (row.paused || row.removed ? muted("–") : pace(row.pace))],
      ["Backlog", "number", backlog],
      ["Dead", "number", (row) => figure(row.dead, { destination: row.name, state: "dead" })],
      ["", "actions", actions],
    ]),
  );
}

const REASONS = {
  failing: "Probes only",
  throttled: "Throttled",
  rate: "Set rate",
  concurrency: "Set concurrency",
  slow: "Slow",
  backlog: "Catching up",
};

/** @param {Pace} pace */
function pace({ reason, limit, per_second, seconds_left }) {
  if (!reason) return muted("No limit");
  if (reason === "failing") return REASONS.failing;
  /** @param {number} rate */
  const speed = (rate) => (rate < 1 ? `${(rate * 60).toFixed(1)}/m` : `${rate.toFixed(rate < 10 ? 1 : 0)}/s`);
  const figures = [limit && `${limit} at once`, per_second && speed(per_second)].filter(Boolean).join(" · ");
  return [
    REASONS[reason],
    figures !== "" && h("small", {}, figures),
    seconds_left !== null && h("small", {}, `through in ${duration(seconds_left * 1000)}`),
  ];
}

/** @param {Inbox} inbox @param {Status} status @param {Arrivals} arrivals */
function sources(inbox, status, arrivals) {
  const rows = Object.entries(status.sources).map(([name, it]) => ({ name, ...it }));
  if (rows.length === 0) {
    return card("Sources", null, empty("No sources", ["Add one to ", h("code", {}, "pokea.toml"), "."]));
  }
  /** @param {string} source */
  const link = (source) => h("a", { href: eventsLink({ source }) }, source);
  /** @param {string} source */
  const origin = (source) =>
    inbox.sources[source] ?? (source === "outbox" ? "Handlers' effects" : "Not in pokea.toml");
  return card(
    "Sources",
    null,
    table(rows, (row) => row.name, [
      ["Name", "clip", (row) => named(link(row.name), origin(row.name))],
      ["Last event", "last-event", (row) => lastEvent(arrivals.sources[row.name])],
      ["Backlog", "number", backlog],
      ["Dead", "number", (row) => figure(row.dead, { source: row.name, state: "dead" })],
      ["Held", "number", (row) => figure(row.held, { source: row.name, state: "held" })],
      ["Unrouted", "number", (row) => figure(row.unrouted, { source: row.name, state: "unrouted" })],
    ]),
  );
}

/** @param {string} text */
const muted = (text) => h("span", { class: "muted" }, text);

/** @param {Child} name @param {string} [detail] @param {string} [trouble] */
const named = (name, detail, trouble) => [
  h("strong", {}, name),
  h("small", { title: detail }, detail),
  trouble && h("small", { class: "trouble" }, sentence(trouble)),
];

/** @param {{ backlog: Count, oldest_pending: string | null }} row */
function backlog({ backlog, oldest_pending }) {
  return oldest_pending ? [count(backlog), h("small", {}, `oldest ${age(oldest_pending)}`)] : figure(backlog);
}

/** @param {Count} value @param {{ source?: string, destination?: string, state: State }} [filter] */
function figure(value, filter) {
  if (value.count === 0 || !filter) return muted(count(value));
  return h("a", { class: "figure", href: eventsLink(filter), "data-state": filter.state }, count(value));
}

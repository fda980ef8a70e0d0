// The event list, whose filters and page live in the URL, and the search by id.

import { replayDead } from "./actions.js";
import { get } from "./api.js";
import { h, render } from "./dom.js";
import { moment, plural } from "./format.js";
import { watch } from "./live.js";
import { button, empty, eventLink, eventTable, eventsLink, mono } from "./parts.js";

/** @type {State[]} */
const STATES = ["dead", "held", "retrying", "pending", "done", "superseded", "unrouted", "erased"];
/** @type {[minutes: string, label: string][]} */
const PERIODS = [
  ["15", "Last 15 minutes"],
  ["60", "Last hour"],
  ["1440", "Last 24 hours"],
  ["10080", "Last 7 days"],
];

/** The link to the page before each page that has been reached. @type {Map<string, string>} */
const previousPages = new Map();

/** @param {Visit} visit */
export function eventsPage(visit) {
  const { at, key, ...filter } = visit.query;
  const bulk =
    filter.state === "dead" &&
    button("Replay all that match", () => replayDead(selection(filter)), {
      class: "primary",
      "aria-keyshortcuts": "r",
    });
  const slot = h("div", { class: "card events" });
  render(
    visit.page,
    h("div", { class: "heading" }, h("h1", {}, "Events"), bulk),
    filters(visit.inbox, filter),
    slot,
  );
  watch(visit, slot, async () => {
    const listing = await get("events", { ...selection(filter), at, key }, visit.signal);
    const { events, unreadable, next } = listing;
    const skipped = `Left out, as damaged or of a newer format: ${plural(unreadable.length, "record")}.`;
    render(
      slot,
      events.length ? eventTable(events) : nothing(visit, listing),
      unreadable.length > 0 && h("p", { class: "note" }, skipped),
      (at || next) && pager(visit.query, filter, next),
    );
  });
}

/** @param {Visit} visit */
export function findPage(visit) {
  const { id = "" } = visit.query;
  const slot = h("div", { class: "card events" });
  render(visit.page, h("h1", {}, "Events with the id ", mono(id)), slot);
  watch(visit, slot, async () => {
    // Pasting adds spaces more often than senders do.
    let found = await get("find", { id }, visit.signal);
    if (found.length === 0 && id.trim() && id.trim() !== id)
      found = await get("find", { id: id.trim() }, visit.signal);
    if (found[0] && found.length === 1) return location.replace(eventLink(found[0].key));
    const advice = "It never arrived, was refused, or has expired. The id must be whole, and case matters.";
    render(slot, found.length ? eventTable(found) : empty("No event has this id", advice));
  });
}

/** The filter as the API takes it. @param {Record<string, string>} filter */
function selection({ minutes, ...filter }) {
  return minutes
    ? { ...filter, since: new Date(Date.now() - Number(minutes) * 60_000).toISOString() }
    : filter;
}

/** @param {Inbox} inbox @param {Record<string, string>} filter */
function filters(inbox, filter) {
  /** @param {Params} change */
  const apply = (change) => (location.hash = eventsLink({ ...filter, ...change }));
  /** @param {{ target: { id: string, value: string } }} event */
  const onchange = ({ target }) => apply({ [target.id]: target.value.trim() });
  /** @param {string} name @param {string} label @param {string} any @param {[string, string][]} options */
  const select = (name, label, any, options) => {
    return h(
      "select",
      { id: name, "aria-label": label, onchange },
      h("option", { value: "" }, any),
      options.map(([value, text]) => h("option", { value, selected: value === filter[name] }, text)),
    );
  };
  /** @param {Iterable<string | undefined>} values @returns {[string, string][]} */
  const plain = (values) => [...new Set(values)].flatMap((value) => (value ? [[value, value]] : []));
  const type = h("input", {
    id: "type",
    value: filter.type,
    placeholder: "Type, such as invoice.*",
    spellcheck: "false",
    autocomplete: "off",
    "aria-label": "Type",
    "aria-keyshortcuts": "f",
    onchange,
  });
  const { since, until } = filter;
  const range = [since, until].map((time) => (time && Date.parse(time) ? moment(time) : "…")).join(" to ");
  return h(
    "div",
    { class: "filters" },
    select("state", "State", "Any state", plain(STATES)),
    select("source", "Source", "Any source", plain([...Object.keys(inbox.sources), "outbox", filter.source])),
    since || until
      ? button(range, () => apply({ since: "", until: "" }), {
          class: "removable",
          title: "Remove this filter",
        })
      : select("minutes", "Received", "Any time", PERIODS),
    type,
    Object.keys(filter).length > 0 && h("a", { href: eventsLink({}) }, "Clear filters"),
  );
}

/** @param {Visit} visit @param {Listing} listing */
function nothing({ inbox, query }, { next }) {
  if (next)
    return empty("No match so far", "One page searches only so many events. The next page searches on.");
  if (query.at) return empty("No more events", "The page before this was the last.");
  if (Object.keys(query).length > 0) return empty("No events match", "Any that do will appear here.");
  const command = h("code", {}, `pokea send ${Object.keys(inbox.sources)[0] ?? "SOURCE"}`);
  return empty("No events yet", [
    "They appear here as they arrive. To send a signed sample, run ",
    command,
    ".",
  ]);
}

/** @param {Params} query @param {Params} filter @param {Listing["next"]} next */
function pager(query, filter, next) {
  const [here, first] = [eventsLink(query), eventsLink(filter)];
  const onward = next && eventsLink({ ...filter, ...next });
  const back = previousPages.get(here);
  /** @param {string} label @param {string} href */
  const link = (label, href, more = {}) =>
    h("a", { class: "button", href, "data-key": label, ...more }, label);
  return h(
    "nav",
    { class: "pager", "aria-label": "Pages of events" },
    here !== first && back !== first && link("First page", first),
    back && link("Previous page", back, { "aria-keyshortcuts": "p" }),
    onward &&
      link("Next page", onward, { "aria-keyshortcuts": "n", onclick: () => previousPages.set(onward, here) }),
  );
}

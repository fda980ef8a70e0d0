// The event list, whose filters and page live in the URL, and the search by id.

import { get } from "./api.js";
import { bulk } from "./bulk.js";
import { h, render } from "./dom.js";
import { filterForm, selection } from "./filters.js";
import { moment, plural } from "./format.js";
import { watch } from "./live.js";
import { button, empty, eventLink, eventTable, eventsLink, mono } from "./parts.js";

const PAGE = 50;
const REPLAYABLE = ["dead", "retrying", "dismissed", "unrouted"];
const DISMISSIBLE = ["dead", "held", "retrying", "pending"];

/** @param {Visit} visit */
export function eventsPage(visit) {
  const { at, key, ...given } = visit.query;
  const [tools, slot] = [h("div", { class: "bulk" }), h("div", { class: "card events" })];
  const { form, read } = filterForm(visit.inbox, given, change);
  /** The keys of the rows that are ticked. @type {Set<string>} */
  const selected = new Set();
  let leaving = new AbortController();
  render(visit.page, h("div", { class: "heading" }, h("h1", {}, "Events"), tools), form, slot);
  slot.addEventListener("click", () => history.replaceState({ scroll: scrollY }, ""));
  show(read(), { at, key });

  /** The form is not rebuilt, which would lose the caret, the focus and a click that has begun. */
  function change() {
    history.pushState(null, "", eventsLink(read()));
    show(read(), {});
  }

  function drawTools() {
    const { state = "" } = read();
    const some = selected.size > 0;
    const scope = some ? `${selected.size} selected` : "all that match";
    /** @param {"replay" | "dismiss"} action */
    const start = (action) => () => bulk(action, selection(read()), some ? [...selected] : undefined);
    render(
      tools,
      (some || DISMISSIBLE.includes(state)) &&
        button(`Dismiss ${scope}`, start("dismiss"), { "data-key": "dismiss" }),
      (some || REPLAYABLE.includes(state)) &&
        button(`Replay ${scope}`, start("replay"), {
          "data-key": "replay",
          class: "primary",
          "aria-keyshortcuts": "r",
        }),
    );
  }

  /** @param {Summary} event */
  function tick({ key, id }) {
    const onclick = () => {
      if (!selected.delete(key)) selected.add(key);
      drawTools();
    };
    return h("input", { type: "checkbox", "aria-label": `Select ${id}`, onclick });
  }

  /** @param {Record<string, string>} filter @param {Params} cursor */
  function show(filter, cursor) {
    leaving.abort();
    leaving = new AbortController();
    const signal = AbortSignal.any([visit.signal, leaving.signal]);
    let place = history.state?.scroll;
    selected.clear();
    drawTools();
    form.classList.toggle("unused", Object.keys(filter).length === 0);
    slot.replaceChildren();

    /** @param {Listing} listing @param {boolean} searching */
    const draw = (listing, searching) => {
      const { events, unreadable, next } = listing;
      for (const key of selected) if (events.every((event) => event.key !== key)) selected.delete(key);
      drawTools();
      const skipped = `Left out, as damaged or of a newer format: ${plural(unreadable.length, "record")}.`;
      render(
        slot,
        filter.contains && h("p", { class: "note searched" }, searched(listing, searching)),
        events.length ? eventTable(events, tick) : !searching && nothing(visit.inbox, filter, cursor, next),
        unreadable.length > 0 && h("p", { class: "note" }, skipped),
        !searching && Boolean(cursor.at || next) && pager(filter, cursor, next),
      );
      if (place !== undefined) scrollTo(0, place);
      place = undefined;
    };
    // A search reads every body, which is too costly to repeat automatically.
    watch(
      { ...visit, signal },
      slot,
      () => load(filter, cursor, signal, draw),
      !filter.contains && !filter.batch,
    );
  }
}

/**
 * Loads a page. A search goes on until it has a page's worth, and is drawn as it goes.
 * @param {Record<string, string>} filter
 * @param {Params} cursor
 * @param {AbortSignal} signal
 * @param {(listing: Listing, searching: boolean) => void} draw
 */
async function load(filter, cursor, signal, draw) {
  const query = selection(filter);
  const listing = await get("events", { ...query, ...cursor }, signal);
  while (filter.contains && listing.next && listing.events.length < PAGE) {
    draw(listing, true);
    const more = await get("events", { ...query, ...listing.next }, signal);
    listing.events.push(...more.events);
    listing.unreadable.push(...more.unreadable);
    listing.examined += more.examined;
    listing.next = more.next;
  }
  draw(listing, false);
}

/** @param {Listing} listing @param {boolean} searching */
function searched({ examined, next }, searching) {
  const reach = `${plural(examined, "event")}, ${next ? `as far as ${moment(next.at)}` : "to the end"}.`;
  return searching ? `Searching: ${reach}` : `Searched ${reach} A search does not update by itself.`;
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
    const search = h(
      "a",
      { class: "button", href: eventsLink({ contains: id.trim() }) },
      "Search the bodies for it",
    );
    render(slot, found.length ? eventTable(found) : empty("No event has this id", advice, search));
  });
}

/** @param {Inbox} inbox @param {Params} filter @param {Params} cursor @param {Listing["next"]} next */
function nothing(inbox, filter, cursor, next) {
  if (next)
    return empty("No match so far", "One page searches only so many events. The next page searches on.");
  if (cursor.at) return empty("No more events", "The page before this was the last.");
  if (filter.contains) return empty("No events match", "The value must be whole, and case matters.");
  if (Object.keys(filter).length > 0) return empty("No events match", "Any that do will appear here.");
  const command = h("code", {}, `pokea send ${Object.keys(inbox.sources)[0] ?? "SOURCE"}`);
  return empty("No events yet", [
    "They appear here as they arrive. To send a signed sample, run ",
    command,
    ".",
  ]);
}

/** A cursor leads only forwards, so the tab's storage keeps each page's previous link. @param {Params} filter @param {Params} cursor @param {Listing["next"]} next */
function pager(filter, cursor, next) {
  const [here, first] = [eventsLink({ ...filter, ...cursor }), eventsLink(filter)];
  const onward = next && eventsLink({ ...filter, ...next });
  const back = sessionStorage.getItem(here);
  /** @param {string} label @param {string} href */
  const link = (label, href, more = {}) =>
    h("a", { class: "button", href, "data-key": label, ...more }, label);
  return h(
    "nav",
    { class: "pager", "aria-label": "Pages of events" },
    here !== first && back !== first && link("First page", first),
    back && link("Previous page", back, { "aria-keyshortcuts": "p" }),
    onward &&
      link("Next page", onward, {
        "aria-keyshortcuts": "n",
        onclick: () => sessionStorage.setItem(onward, here),
      }),
  );
}

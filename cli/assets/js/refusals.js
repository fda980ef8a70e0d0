// Why requests were refused, and what else keeps a source's events from arriving.

import { h } from "./dom.js";
import { number, plural } from "./format.js";
import { alertLine, badge, card, empty, mono, table, when } from "./parts.js";

/** @param {Arrivals} arrivals */
export function refusalsCard({ sources, unknown_paths, latest_unknown_path }) {
  const rows = [
    ...Object.entries(sources).flatMap(([source, it]) => it.refusals.map((row) => ({ source, ...row }))),
    ...unknown_paths.map((row) => ({ source: latest_unknown_path ?? "–", ...row })),
  ].sort((a, b) => Date.parse(b.last) - Date.parse(a.last));
  const advice = "A sender is not told why it is refused. The reasons of the last day show here.";
  const list = table(rows, (it) => `${it.source} ${it.reason}`, [
    ["Answer", "", (it) => mono(`${it.status} ${it.reason}`)],
    ["Source", "source", (it) => it.source],
    ["Why", "prose", (it) => it.meaning],
    ["Times", "number", (it) => number(it.count)],
    ["Last", "number", (it) => when(it.last)],
  ]);
  return card("Recent refusals", null, rows.length ? list : empty("Nothing has been refused", advice));
}

/** A source's last event, and a mark if the next may not come. @param {SourceArrivals} [source] */
export function lastEvent(source) {
  if (!source) return "–";
  const { last_accepted, refusing, silent, quarantined, catch_up_failure } = source;
  return [
    refusing ? badge("refusing") : silent && badge("silent"),
    h(
      refusing || silent ? "small" : "span",
      { class: "muted" },
      last_accepted ? when(last_accepted) : "None",
    ),
    quarantined > 0 && h("small", {}, `${number(quarantined)} in quarantine`),
    catch_up_failure && h("small", { title: catch_up_failure }, "Catch-up fails"),
  ];
}

/** One line for each source that needs a person now. @param {Arrivals} arrivals */
export function arrivalAlerts({ sources }) {
  return Object.entries(sources).flatMap(([name, it]) => {
    const latest = it.refusals.find((refusal) => refusal.may_lose_events);
    const problems = [
      it.refusing && latest && `has refused ${plural(latest.count, "request")}. ${latest.meaning}`,
      it.silent && "has had no event for longer than its expect_every.",
      it.catch_up_failure && `cannot catch up: ${it.catch_up_failure}.`,
    ];
    return problems.map((problem) => problem && alertLine(name, problem));
  });
}

// The overview's traffic card. After the first load, it reads only the buckets that can still grow.

import { get, search } from "./api.js";
import { chart } from "./chart.js";
import { h, render } from "./dom.js";
import { watch } from "./live.js";
import { card } from "./parts.js";

/** @import { Bucket } from "./chart.js" */
/** @typedef {{ name: string, seconds: number, count: number, buckets: Map<number, Bucket>, read: number }} Span */

/** How long after its arrival an event may still be missing from the index. */
const INDEX_LAG = 10_000;

/** @param {string} name @param {number} seconds @param {number} count @returns {Span} */
const span = (name, seconds, count) => ({ name, seconds, count, buckets: new Map(), read: 0 });
const HOUR = span("1 hour", 60, 60);
const SPANS = [HOUR, span("24 hours", 1800, 48), span("7 days", 10_800, 56)];

/** @param {Visit} visit */
export function trafficCard(visit) {
  const [choices, slot] = [h("div", { class: "segments" }), h("div", { class: "traffic" })];
  let leaving = new AbortController();

  /** @param {Span} span */
  function show(span) {
    history.replaceState(null, "", `#/${search({ range: span === HOUR ? "" : span.name })}`);
    leaving.abort();
    leaving = new AbortController();
    const signal = AbortSignal.any([visit.signal, leaving.signal]);
    render(
      choices,
      SPANS.map((it) => {
        return h("button", { "aria-pressed": String(it === span), onclick: () => show(it) }, it.name);
      }),
    );
    const draw = chart(slot, Object.keys(visit.inbox.sources), span.seconds * 1000);
    watch({ ...visit, signal }, slot, async () => {
      await update(span, signal);
      draw([...span.buckets.values()]);
    });
  }
  show(SPANS.find((it) => it.name === visit.query.range) ?? HOUR);
  return card("Events received", choices, slot);
}

/** @param {Span} span @param {AbortSignal} signal */
async function update(span, signal) {
  const { seconds, buckets } = span;
  const [now, width] = [Date.now(), seconds * 1000];
  const unsettled = Math.floor((now + INDEX_LAG) / width) - Math.floor((span.read - INDEX_LAG) / width) + 1;
  const count = Math.max(1, Math.min(span.count, unsettled));
  const traffic = await get("traffic", { seconds, count }, signal);

  for (let index = 0; index < count; index++) {
    const start = Date.parse(traffic.start) + index * width;
    const partial = traffic.cut_off !== null && start <= Date.parse(traffic.cut_off);
    // Both counts are lower bounds, so the greater is kept.
    const counts = new Map(partial ? buckets.get(start)?.counts : []);
    for (const [source, series] of Object.entries(traffic.sources)) {
      counts.set(source, Math.max(counts.get(source) ?? 0, series[index] ?? 0));
    }
    buckets.set(start, { start, counts, partial });
  }
  span.buckets = new Map([...buckets].sort(([a], [b]) => a - b).slice(-span.count));
  span.read = now;
}

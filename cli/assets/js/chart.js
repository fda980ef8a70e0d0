// A stacked bar chart of arrivals. Its caption follows the pointer or the arrow keys.

import { h, render, svg } from "./dom.js";
import { clock, count, day, number, zonedClock } from "./format.js";
import { eventsLink } from "./parts.js";

/**
 * @typedef {object} Bucket
 * @property {number} start
 * @property {Map<string, number>} counts By source.
 * @property {boolean} partial Counting stopped early, so the counts are lower bounds.
 */

const COLOURS = 10;
const TIME_LABELS = 4;
const DAY = 86_400_000;

/**
 * Returns the function that draws the chart into `slot`.
 * @param {Element} slot
 * @param {string[]} configured The sources, in the order of their colours.
 * @param {number} width A bucket's length in milliseconds.
 */
export function chart(slot, configured, width) {
  /** The start of the bucket that is pointed at. @type {number | undefined} */
  let pointed;

  /** @param {Bucket[]} given */
  function draw(given) {
    const { buckets, sources } = fold(given, configured);
    const index = buckets.findIndex((bucket) => bucket.start === pointed);
    const current = buckets[index];
    const top = roundUp(Math.max(...buckets.map((bucket) => sum([bucket], sources))));

    /** @param {Bucket} [bucket] */
    const point = (bucket) => {
      pointed = bucket?.start;
      draw(given);
    };
    /** @param {Bucket} bucket */
    const open = ({ start }) => {
      const [since, until] = [start, start + width].map((time) => new Date(time).toISOString());
      location.hash = eventsLink({ since, until });
    };
    /** @param {KeyboardEvent} event */
    const onkeydown = ({ key }) => {
      if (key === "ArrowLeft") point(current ? buckets[index - 1] : buckets.at(-1));
      if (key === "ArrowRight") point(buckets[index + 1]);
      if (key === "Enter" && current) open(current);
    };

    const columns = buckets.map((bucket, position) => {
      const place = {
        x: percent(position / buckets.length),
        width: percent(1 / buckets.length),
        height: "100%",
      };
      const kind = `column ${bucket.partial ? "partial" : ""} ${bucket === current ? "pointed" : ""}`;
      const events = { onpointerenter: () => point(bucket), onclick: () => open(bucket) };
      return svg("svg", { ...place, ...events, class: kind }, column(bucket, sources, top));
    });
    const label = "Events received over time. The arrow keys choose a bar, and Enter lists its events.";
    const plot = { class: "plot", role: "group", tabindex: 0, "aria-label": label, onkeydown };
    render(
      slot,
      caption(current ? [current] : buckets, sources, current ? period(current.start, width) : "in all"),
      h(
        "figure",
        {},
        h(
          "div",
          { class: "counts" },
          [top, top / 2, 0].map((value) => h("span", {}, number(value))),
        ),
        h(
          "div",
          { ...plot, onpointerleave: () => point() },
          svg("svg", { "aria-hidden": "true" }, columns),
          sum(buckets, sources) === 0 && h("p", {}, "Nothing arrived in this period"),
        ),
        h("div", { class: "times" }, times(buckets, width)),
      ),
      buckets.some((bucket) => bucket.partial) &&
        h(
          "p",
          { class: "note" },
          "Counting stopped early to limit reads. Shaded periods may have had more events.",
        ),
    );
  }
  return draw;
}

/**
 * With more sources than colours, the busiest keep a colour each and the rest share the last.
 * @param {Bucket[]} buckets
 * @param {string[]} configured
 */
function fold(buckets, configured) {
  const all = [...new Set([...configured, ...buckets.flatMap((it) => [...it.counts.keys()])])];
  if (all.length <= COLOURS) return { buckets, sources: all };
  const totals = new Map(all.map((source) => [source, sum(buckets, [source])]));
  const rest = all.toSorted((a, b) => (totals.get(b) ?? 0) - (totals.get(a) ?? 0)).slice(COLOURS - 1);
  const others = `${rest.length} others`;
  return {
    buckets: buckets.map((it) => ({ ...it, counts: new Map([...it.counts, [others, sum([it], rest)]]) })),
    sources: [...all.filter((source) => !rest.includes(source)), others],
  };
}

/** @param {Bucket} bucket @param {string[]} sources @param {number} top */
function column(bucket, sources, top) {
  const bars = sources.map((source, index) => {
    const height = sum([bucket], [source]) / top;
    const y = 1 - sum([bucket], sources.slice(0, index + 1)) / top;
    const place = { x: "14%", width: "72%", y: percent(y), height: percent(height) };
    return height > 0 && svg("rect", { ...place, class: colour(index) });
  });
  return [svg("rect", { class: "ground", width: "100%", height: "100%" }), bars];
}

/** @param {Bucket[]} buckets @param {string[]} sources @param {string} period */
function caption(buckets, sources, period) {
  const more = buckets.some((bucket) => bucket.partial);
  /** @param {string[]} some */
  const total = (some) => count({ count: sum(buckets, some), more });
  const legend = sources.map((source, index) => {
    return h("li", { class: colour(index) }, `${source} `, h("b", {}, total([source])));
  });
  return h(
    "div",
    { class: "caption" },
    h("p", {}, h("strong", {}, total(sources)), ` ${period}`),
    h("ul", {}, legend),
  );
}

/** The labels divide the axis into equal parts, and each gives the start of its part. @param {Bucket[]} buckets @param {number} width */
function times(buckets, width) {
  const labelled = buckets.filter((_, index) => index % (buckets.length / TIME_LABELS) === 0);
  const long = buckets.length * width > DAY;
  return labelled.map(({ start }, index) =>
    h("span", {}, long && `${day(start)} `, (index ? clock : zonedClock)(start)),
  );
}

/** @param {number} start @param {number} width */
const period = (start, width) => `on ${day(start)}, ${clock(start)} to ${zonedClock(start + width)}`;

/** @param {Bucket[]} buckets @param {string[]} sources */
function sum(buckets, sources) {
  const counts = buckets.flatMap((bucket) => sources.map((source) => bucket.counts.get(source) ?? 0));
  return counts.reduce((a, b) => a + b, 0);
}

/** A round number, no less than `value`, with a whole half. @param {number} value */
function roundUp(value) {
  const step = Math.max(2, 10 ** Math.floor(Math.log10(value || 1)) / 5);
  return Math.max(4, Math.ceil(value / step) * step);
}

/** @param {number} index */
const colour = (index) => `series-${index}`;

/** @param {number} fraction */
const percent = (fraction) => `${(fraction * 100).toFixed(3)}%`;

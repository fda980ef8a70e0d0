// Replays and dismissals. The server plans them, a person confirms the plan, and exactly that is done.

import { post } from "./api.js";
import { openDialog, toast } from "./dialog.js";
import { h } from "./dom.js";
import { moment, number, plural, sentence } from "./format.js";
import { refresh } from "./live.js";
import { empty, loading } from "./parts.js";

/** The most attempts a second, so that a destination that has just recovered is not swamped. */
const RATE = 50;
/** A little slower than that rate, or replays would pile up in front of new events. */
const BATCH = { size: RATE / 5, millis: 220 };
/** Where a run keeps its progress, for the page that follows a reload. */
const UNFINISHED = "unfinished";
const RELOAD_TIME = 5000;

const WORDS = {
  replay: {
    verb: "Replay",
    done: "Replayed",
    effect: "Each delivery keeps its idempotency key, and finished deliveries are not repeated.",
    nothing: "Nothing here is dead, retrying or dismissed and has a route in pokea.toml.",
  },
  dismiss: {
    verb: "Dismiss",
    done: "Dismissed",
    effect:
      "The alarm ends and retention starts. Until an event expires, it can still be replayed or released.",
    nothing: "Nothing here is dead, held or waiting.",
  },
};

/**
 * Acts on the events that match a filter or, with `keys`, on those among them.
 * @param {keyof typeof WORDS} action
 * @param {Params} filter
 * @param {string[]} [keys]
 */
export async function bulk(action, filter, keys) {
  const { verb, nothing } = WORDS[action];
  const dialog = openDialog(`${verb} ${keys?.length === 1 ? "this event" : "events"}?`);
  try {
    dialog.show(loading(), "Cancel");
    const plan = await post("plan", { action, keys }, filter, dialog.closed);
    if (plan.events.length === 0) {
      return dialog.show([empty(`Nothing to ${action}`, nothing), leftOut(plan)], "Close");
    }
    const reason = h("input", { maxlength: 200, placeholder: "Reason (optional)", "aria-label": "Reason" });
    const text = [describe(action, plan, keys ? {} : filter), action === "dismiss" && reason];
    if (await dialog.ask(text, `${verb} ${plural(plan.events.length, "event")}`)) {
      await run(dialog, action, plan.events, { to: filter.destination, reason: reason.value.trim() || null });
    }
  } catch (error) {
    if (!dialog.closed.aborted) dialog.show(empty("Nothing was changed", sentence(error)), "Close");
  }
}

/** Reports a run that a reload has interrupted. */
export function reportUnfinished() {
  const report = sessionStorage.getItem(UNFINISHED);
  sessionStorage.removeItem(UNFINISHED);
  if (report) toast(report, "bad");
}

/** @param {Dialog} dialog @param {keyof typeof WORDS} action @param {Planned[]} events @param {object} options */
async function run(dialog, action, events, options) {
  let [sent, changed, cause] = [0, 0, ""];
  const result = () => `${WORDS[action].done} ${number(changed)} of ${plural(events.length, "event")}.`;
  const stopped = () => `Stopped before the end. ${cause}${result()} It is safe to run again.`;
  const showProgress = () => {
    sessionStorage.setItem(UNFINISHED, stopped());
    const progress = h("progress", { max: events.length, value: sent, "aria-label": WORDS[action].done });
    dialog.work([progress, h("p", {}, `${number(sent)} of ${number(events.length)}`)], "Stop");
  };
  try {
    showProgress();
    if (action === "replay" && events.length > 1) {
      const destinations = [...new Set(events.flatMap((event) => event.destinations))];
      await post("limit", { destinations, per_second: RATE, events: events.length });
    }
    while (sent < events.length && !dialog.closed.aborted) {
      showProgress();
      const pace = new Promise((resolve) => setTimeout(resolve, BATCH.millis));
      const batch = events.slice(sent, sent + BATCH.size);
      changed += await post(action, { events: batch, ...options });
      sent += batch.length;
      if (action === "replay" && sent < events.length) await pace;
    }
  } catch (error) {
    cause = `${sentence(error)} `;
  }
  // A reload also fails the request, just before the page unloads, and must still find the report.
  if (cause) setTimeout(() => sessionStorage.removeItem(UNFINISHED), RELOAD_TIME);
  else sessionStorage.removeItem(UNFINISHED);
  dialog.close();
  if (sent < events.length) toast(stopped(), "bad");
  else toast(result());
  refresh();
}

/** @param {keyof typeof WORDS} action @param {Plan} plan @param {Params} filter */
function describe(action, plan, filter) {
  const { events, paused } = plan;
  const deliveries = Map.groupBy(
    events.flatMap((event) => event.destinations.filter((to) => !event.withheld.includes(to))),
    (name) => name,
  );
  const lines = [...deliveries].map(([name, { length }]) => {
    const wait = action === "replay" && paused.includes(name) && ", to wait while it is paused";
    return line(name, [plural(length, "delivery", "deliveries"), wait]);
  });
  const withheld = events.flatMap((event) => event.withheld).length;
  const whole = events.filter((event) => event.destinations.length === 0).length;
  const conditions = Object.entries(filter).flatMap(([name, value]) => {
    if (!value || name === "oldest_first") return [];
    return `${name} ${name === "since" || name === "until" ? moment(value) : value}`;
  });
  return [
    conditions.length > 0 && h("p", {}, "All that match: ", h("strong", {}, conditions.join(" · "))),
    h("ul", { class: "plan" }, lines, whole > 0 && line("Held or new", plural(whole, "event"))),
    withheld > 0 &&
      h(
        "p",
        {},
        `Today's when is false or fails, so nothing is sent for ${plural(withheld, "delivery", "deliveries")}.`,
      ),
    h("p", {}, WORDS[action].effect),
    leftOut(plan),
  ];
}

/** @param {string} name @param {Child} amount */
const line = (name, amount) => h("li", {}, h("strong", {}, name), h("span", {}, amount));

/** @param {Plan} plan */
function leftOut({ unreadable, spared }) {
  return [
    unreadable > 0 &&
      h("p", {}, `Left out, as damaged or of a newer format: ${plural(unreadable, "record")}.`),
    spared > 0 && h("p", {}, `Left out, as effects or of a removed source: ${plural(spared, "event")}.`),
  ];
}

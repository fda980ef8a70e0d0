// What an operator can do. Whatever sends an event is confirmed first.

import { get, post } from "./api.js";
import { confirm, openDialog, toast } from "./dialog.js";
import { h } from "./dom.js";
import { number, plural, sentence } from "./format.js";
import { refresh } from "./live.js";
import { empty, loading, mono } from "./parts.js";

/** At most fifty events a second, so that a destination that has just recovered is not swamped. */
const BATCH = { size: 10, millis: 200 };

/** @param {string} destination */
export function pause(destination) {
  return act(async () => {
    await post("pause", { destination });
    return `Paused ${destination}. Events are still received, and wait for it.`;
  });
}

/** @param {string} destination */
export function resume(destination) {
  return act(async () => {
    await post("resume", { destination });
    return `Resumed ${destination}.`;
  });
}

/** @param {EventDetails} event */
export async function release({ id, key, hold }) {
  const effect =
    hold === null
      ? " is delivered although it is out of date, so a destination may go back to an older state."
      : hold === "unknown_source" || hold === "unsplit_batch"
        ? " goes to today's routes."
        : " goes to today's routes as an event of its own. Its idempotency key differs from the earlier event's, so a destination will act on both.";
  const text = h("p", {}, mono(id), effect);
  if (!(await confirm("Release this event?", text, "Release"))) return;
  await act(async () => {
    await post("release", { key });
    return "Released.";
  });
}

/** Replays what is unfinished of an event. @param {EventDetails} event @param {string} [to] */
export async function replay({ id, key, state }, to) {
  const what =
    state === "unrouted"
      ? " goes to any of today's routes that takes it."
      : ` is tried again now${to ? ` at ${to}` : ""}, under the same idempotency key. Finished deliveries are not repeated.`;
  if (await confirm("Replay this event?", h("p", {}, mono(id), what), "Replay"))
    await send({ keys: [key], to });
}

/** Repeats a finished delivery. @param {EventDetails} event @param {string} to */
export async function repeat({ id, key }, to) {
  const newKey = h("input", { type: "checkbox" });
  const text = [
    h("p", {}, mono(id), ` goes to ${to} again, although that delivery is finished.`),
    h(
      "label",
      { class: "choice" },
      newKey,
      "Use a new idempotency key, so that the destination acts on it a second time",
    ),
  ];
  if (await confirm("Send this event again?", text, "Send again")) {
    await send({ keys: [key], to, again: true, new_key: newKey.checked });
  }
}

/** Replays the dead events that match, as they stand when the person is asked. @param {Params} filter */
export async function replayDead(filter) {
  const dialog = openDialog("Replay dead events");
  let replayed = 0;
  try {
    dialog.show(loading(), "Cancel");
    const plan = await get("plan", { ...filter, state: "dead" }, dialog.closed);
    const { keys } = plan;
    if (keys.length === 0) {
      return dialog.show(
        empty("Nothing to replay", "No dead event here has a configured destination."),
        "Close",
      );
    }
    if (!(await dialog.ask(describe(plan), `Replay ${plural(keys.length, "event")}`))) return;

    for (let sent = 0; sent < keys.length && !dialog.closed.aborted; sent += BATCH.size) {
      const progress = h("progress", { max: keys.length, value: sent, "aria-label": "Replayed" });
      dialog.show([progress, h("p", {}, `${number(sent)} of ${number(keys.length)}`)], "Stop");
      const pace = new Promise((resolve) => setTimeout(resolve, BATCH.millis));
      replayed += Number(await post("replay", { keys: keys.slice(sent, sent + BATCH.size), to: filter.to }));
      await pace;
    }
    dialog.close();
    toast(`Replayed ${number(replayed)} of ${plural(keys.length, "event")}.`);
  } catch (error) {
    const advice = `${sentence(error)} Running it again is safe: it takes only what is still dead.`;
    dialog.show(empty("The replay stopped", advice), "Close");
  }
  refresh();
}

/** @param {Plan} plan */
function describe({ keys, destinations, paused }) {
  const lines = Object.entries(destinations).map(([name, deliveries]) => {
    const wait = paused.includes(name) && ", to wait while it is paused";
    return h("li", {}, h("strong", {}, name), plural(deliveries, "delivery", "deliveries"), wait);
  });
  return [
    h(
      "p",
      {},
      `This replays ${plural(keys.length, "event")}, oldest first. Each keeps its idempotency key,`,
      " and finished deliveries are not repeated.",
    ),
    h("ul", { class: "plan" }, lines),
  ];
}

/** @param {object} batch */
function send(batch) {
  return act(async () => ((await post("replay", batch)) ? "Replayed." : "There was nothing to replay."));
}

/** Reports how the work went. @param {() => Promise<string>} work */
async function act(work) {
  try {
    toast(await work());
  } catch (error) {
    toast(sentence(error), "bad");
  }
  refresh();
}

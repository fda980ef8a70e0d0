// What an operator can do to one destination or one event. Whatever sends an event is confirmed first.

import { post } from "./api.js";
import { openDialog, toast } from "./dialog.js";
import { h } from "./dom.js";
import { sentence } from "./format.js";
import { refresh } from "./live.js";
import { mono } from "./parts.js";

/** @param {string} destination */
export function pause(destination) {
  return act(openDialog(`Pausing ${destination}`), async () => {
    await post("pause", { destination });
    return `Paused ${destination}. Events are still received, and wait for it.`;
  });
}

/** @param {string} destination */
export function resume(destination) {
  return act(openDialog(`Resuming ${destination}`), async () => {
    await post("resume", { destination });
    return `Resumed ${destination}.`;
  });
}

/** @param {EventDetails} event */
export async function release({ id, key, hold, state }) {
  const effect =
    hold === null && state !== "dismissed"
      ? " is delivered although it is out of date, so a destination may go back to an older state."
      : hold === null || hold === "unknown_source" || hold === "unsplit_batch"
        ? " goes to today's routes."
        : " goes to today's routes as an event of its own. Its idempotency key differs from the earlier event's, so a destination will act on both.";
  const dialog = openDialog("Release this event?");
  if (!(await dialog.ask(h("p", {}, mono(id), effect), "Release"))) return;
  await act(dialog, async () => {
    await post("release", { key });
    return "Released.";
  });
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
  const dialog = openDialog("Send this event again?");
  if (await dialog.ask(text, "Send again"))
    await send(dialog, key, to, { again: true, new_key: newKey.checked });
}

/** An event of a removed source has no routes, so a person chooses. @param {EventDetails} event @param {Inbox} inbox */
export async function deliverByHand({ id, key, source, hold, state }, inbox) {
  const options = Object.keys(inbox.destinations).map((name) => h("option", {}, name));
  const choice = h("select", { "aria-label": "Destination" }, options);
  const doubtful =
    state === "superseded" || (hold !== null && hold !== "unknown_source" && hold !== "unsplit_batch");
  const text = [
    h("p", {}, `The source ${source} is not in pokea.toml, so no route takes `, mono(id), "."),
    doubtful && h("p", {}, "It was not delivered because it may be out of date, a repeat or forged."),
    choice,
  ];
  const dialog = openDialog("Deliver this event?");
  if (await dialog.ask(text, "Deliver")) await send(dialog, key, choice.value, { again: doubtful });
}

/** @param {Dialog} dialog @param {string} key @param {string} to @param {object} options */
function send(dialog, key, to, options) {
  const batch = { events: [{ key, destinations: [to] }], to, ...options };
  return act(dialog, async () =>
    (await post("replay", batch)) ? "Replayed." : "There was nothing to replay.",
  );
}

/**
 * Keeps the dialog open while the work runs, so that nobody starts it twice, and reports the outcome.
 * @param {Dialog} dialog
 * @param {() => Promise<string>} work
 */
async function act(dialog, work) {
  dialog.work(h("progress", { "aria-label": "Waiting for Pokea" }));
  try {
    toast(await work());
  } catch (error) {
    toast(sentence(error), "bad");
  }
  dialog.close();
  refresh();
}

// Why requests were refused. Only a receiver in the console's own process can tell.

import { get } from "./api.js";
import { h, render } from "./dom.js";
import { number } from "./format.js";
import { watch } from "./live.js";
import { card, empty, mono, table, when } from "./parts.js";

/** @type {Record<string, string>} */
const MEANINGS = {
  address: "The caller's address is not in allow_ips.",
  busy: "Too many large bodies were arriving at once. The sender will try again.",
  conflict: "A known id came with other content, which is held.",
  deadline: "The store took too long.",
  expecting_key: "No key matches, and a new one is expected. Add it with pokea secret add.",
  id_mismatch: "The header and the body name different events.",
  malformed: "The signature, the timestamp or the event id cannot be read.",
  method: "The scheme does not take this HTTP method.",
  missing: "The signature, the timestamp or the event id is missing.",
  no_callback_secret: "The callback has no usable secret.",
  no_key: "The source has no key. Add one with pokea secret add.",
  no_source: "The path is not /webhooks/ and the name of a source.",
  secrets: "The keys could not be read.",
  signature: "No key made this signature. Check the key, and that no proxy alters the body.",
  store: "The store is unavailable.",
  timestamp: "The timestamp is outside the window. Check the clock.",
  too_large: "The body is over 3 MiB.",
  unconfigured: "The scheme signs a URL or an endpoint id that the source does not give.",
  unknown_callback: "No callback has this reference.",
  unusable_key: "The source's key is not one that its scheme can use.",
};

/** @param {Visit} visit */
export function refusalsCard(visit) {
  const slot = h("div");
  watch(visit, slot, async () => {
    const refusals = await get("refusals", {}, visit.signal);
    const advice = "A refused request is not stored, and its sender is not told why. The reason shows here.";
    render(slot, refusals.length ? list(refusals) : empty("Nothing has been refused", advice));
  });
  return card("Recent refusals", null, slot);
}

/** @param {Refusal[]} refusals */
function list(refusals) {
  return table(refusals, (it) => `${it.source} ${it.status} ${it.reason}`, [
    ["Answer", "", (it) => mono(`${it.status} ${it.reason}`)],
    ["Source", "", (it) => it.source ?? "–"],
    ["Why", "prose", (it) => MEANINGS[it.reason]],
    ["Times", "number", (it) => number(it.count)],
    ["Last", "number", (it) => when(it.last)],
  ]);
}

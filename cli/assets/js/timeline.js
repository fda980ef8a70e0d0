// What has happened to an event, in order, and what it waits for now.

import { h } from "./dom.js";
import { duration, moment, plural, relative } from "./format.js";
import { when } from "./parts.js";

/** @typedef {{ at?: string, state: string, title: string, detail?: string }} Step */

const HOLDS = {
  variant: "An earlier event has this id and other content. This one has no effect unless it is released.",
  repeated_content:
    "An earlier event has this content under another, unsigned, id. This may be a captured request, sent again.",
  reused_signature:
    "Its signature covers only a part of it, and has already vouched for other content. The rest may be forged.",
  other_shape:
    "It was fetched in another API version or mode than its source's webhooks have. Resend it from the sender, or release it.",
  unknown_source:
    "Its source is no longer in pokea.toml. Put the source back and release it, or choose a destination for it.",
  unsplit_batch:
    "It is a batch, and its source and scheme are no longer in pokea.toml. Put them back and release it.",
};

const ARRIVALS = {
  webhook: "Received from",
  catch_up: "Caught up from the API of",
  quarantine: "Recovered from the quarantine of",
};

const WAITS = {
  paused: "The destination is paused.",
  no_key: "A key that it needs is not set. Add it with pokea secret add.",
  busy_entity: "Another event of its entity is being delivered.",
  slow_destination: "The destination is busy, or keeps timing out.",
};

/** @type {Record<Action["kind"], [title: string, state: State]>} */
const ACTIONS = {
  replayed: ["Replayed", "pending"],
  replayed_with_new_key: ["Replayed under a new key", "pending"],
  released: ["Released", "pending"],
  dismissed: ["Dismissed", "dismissed"],
  erased: ["Erased", "erased"],
};

/** @param {EventDetails} event */
export function timeline(event) {
  /** @type {Step[]} */
  const past = [
    {
      at: event.received,
      state: "received",
      title: event.cause ? "Emitted by a handler" : `${ARRIVALS[event.via ?? "webhook"]} ${event.source}`,
    },
    ...event.deliveries.flatMap(attempts),
    ...earlierHold(event),
    ...event.actions.map(action),
    ...(event.erased && event.actions.every((it) => it.kind !== "erased")
      ? [{ at: event.erased, state: "erased", title: "Erased" }]
      : []),
  ];
  past.sort((a, b) => Date.parse(a.at ?? "") - Date.parse(b.at ?? ""));
  const present = [undelivered(event), ...event.deliveries.map(outlook)].filter((step) => step !== undefined);
  return h(
    "ol",
    { class: "timeline" },
    [...past, ...present].map(({ at, state, title, detail }) => {
      return h(
        "li",
        { "data-state": state },
        h("div", {}, h("strong", {}, title), h("small", {}, detail)),
        at && when(at, moment),
      );
    }),
  );
}

/** @param {Action} action @returns {Step} */
function action({ at, kind, by, destinations, reason }) {
  const [verb, state] = ACTIONS[kind];
  const title = destinations.length > 0 ? `${verb} for ${destinations.join(", ")}` : verb;
  return { at, state, title, detail: [reason, by && `by ${by}`].filter(Boolean).join(" · ") };
}

/** The hold that an operator has ended. @param {EventDetails} event @returns {Step[]} */
function earlierHold({ actions, received }) {
  const hold = actions.find((it) => it.hold)?.hold;
  return hold ? [{ at: received, state: "held", title: "Held", detail: HOLDS[hold] }] : [];
}

/** @param {Delivery} delivery @returns {Step[]} */
function attempts({ destination, history }) {
  return history.map(({ number, at, duration_ms, status, error }, index) => {
    const dropped = number - (history[index - 1]?.number ?? 0) - 1;
    const facts = [
      status ? `HTTP ${status}` : undefined,
      error === "status" ? undefined : error,
      duration(duration_ms),
      dropped > 0 && `after ${plural(dropped, "attempt")} not kept`,
    ];
    const title = error
      ? `Attempt ${number} to ${destination} failed`
      : `Delivered to ${destination} on attempt ${number}`;
    return { at, state: error ? "retrying" : "done", title, detail: facts.filter(Boolean).join(" · ") };
  });
}

/** The present state of an event that has no deliveries. @param {EventDetails} event @returns {Step | undefined} */
function undelivered({ state, hold, items, deliveries }) {
  if (hold && state === "held") return { state, title: "Held", detail: HOLDS[hold] };
  if (items !== null) return { state, title: `Split into ${plural(items, "event")}` };
  if (deliveries.length > 0) return undefined;
  if (state === "unrouted")
    return { state, title: "No route takes it", detail: "Add a route to pokea.toml, then replay it." };
  if (state === "superseded")
    return {
      state,
      title: "Superseded",
      detail: "A later callback has replaced the one that it came through.",
    };
  return state === "pending" ? { state, title: "Waiting to be routed" } : undefined;
}

/** @param {Delivery} delivery @returns {Step | undefined} */
function outlook({
  destination,
  destination_removed,
  state,
  attempts,
  running_since,
  due,
  wait,
  superseded_by,
}) {
  if (running_since) {
    return { at: running_since, state: "pending", title: `Attempt ${attempts} to ${destination} has begun` };
  }
  if (wait) return { state: "pending", title: `Waiting for ${destination}`, detail: WAITS[wait] };
  if (due)
    return {
      at: due,
      state: "pending",
      title: `Next attempt to ${destination}`,
      detail: `Due ${relative(due)}`,
    };
  if (state === "dead") {
    const detail = destination_removed
      ? "Its route is no longer in pokea.toml."
      : "Nothing more is tried. Fix the cause, then replay it.";
    return { state, title: `Gave up on ${destination}`, detail };
  }
  if (state === "superseded") {
    const newer = superseded_by?.id ? `: ${superseded_by.id}` : "";
    return {
      state,
      title: `Skipped ${destination}`,
      detail: `A newer event of its entity went first${newer}.`,
    };
  }
  return state === "cancelled" ? { state, title: `Cancelled for ${destination}` } : undefined;
}

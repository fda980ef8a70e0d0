// Keeps what is on screen fresh, and reads nothing while nobody can see it.

import { byId, render } from "./dom.js";
import { sentence } from "./format.js";
import { failure, loading } from "./parts.js";

/** On a stack, every poll is billed. */
const PERIOD = { dev: 2000, other: 15_000 };
/** After an action, its outcome is worth a few quick polls. */
const HURRY = { period: 2000, length: 8000 };
/** A slow view waits this many times its loading time between polls, up to twice its period. */
const REST_FACTOR = 4;
/** A view whose answer takes longer is out of date. */
const SLOW = 5000;

const changes = new EventTarget();
/** Why each view that shows old data does so. @type {Map<symbol, string>} */
const stale = new Map();
let live = true;
let refreshed = -Infinity;

document.addEventListener("visibilitychange", announce);

/** Loads every view again at once. */
export function refresh() {
  refreshed = performance.now();
  announce();
}

/** Turns polling off or on, and says whether it is on. */
export function toggleLive() {
  live = !live;
  announce();
  return live;
}

/**
 * Calls `draw`, which loads and fills `slot`, for as long as the visit lasts.
 * @param {Visit} visit
 * @param {Element} slot
 * @param {() => Promise<void>} draw
 * @param {boolean} polls If false, only an action draws the view again.
 */
export async function watch({ inbox, signal }, slot, draw, polls = true) {
  const view = Symbol();
  let drawn = false;
  render(slot, loading());
  while (!signal.aborted) {
    const began = performance.now();
    const slow = setTimeout(
      () => polls && !signal.aborted && markStale(view, "Pokea is slow to answer."),
      SLOW,
    );
    try {
      await draw();
      drawn = true;
      markStale(view);
    } catch (error) {
      if (signal.aborted) break;
      markStale(view, drawn ? sentence(error) : "A part of it could not be loaded.");
      if (!drawn) render(slot, failure(error, refresh));
    } finally {
      clearTimeout(slow);
    }
    const ended = performance.now();
    const period = ended < refreshed + HURRY.length ? HURRY.period : PERIOD[inbox.dev ? "dev" : "other"];
    const due = ended + Math.min(Math.max(period, (ended - began) * REST_FACTOR), 2 * period);
    while (!signal.aborted && refreshed <= began) {
      const wait = polls && live && !document.hidden ? due - performance.now() : undefined;
      if (wait !== undefined && wait <= 0) break;
      await change(signal, wait);
    }
  }
  markStale(view);
}

function announce() {
  changes.dispatchEvent(new Event("change"));
}

/** Resolves at the next change, the end of the visit or the timeout. @param {AbortSignal} signal @param {number} [timeout] */
async function change(signal, timeout) {
  const waiting = new AbortController();
  await new Promise((wake) => {
    changes.addEventListener("change", wake, { signal: waiting.signal });
    signal.addEventListener("abort", wake, { signal: waiting.signal });
    if (timeout !== undefined) setTimeout(wake, timeout);
  });
  waiting.abort();
}

/** @param {symbol} view @param {string} [reason] */
function markStale(view, reason) {
  if (reason) stale.set(view, reason);
  else stale.delete(view);
  const [first] = stale.values();
  render(byId("stale"), first && `This page is out of date. ${first}`);
}

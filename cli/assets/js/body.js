// An event's body, and how its variants' bodies differ from it. Neither is read until a person asks.

import { bytes, get } from "./api.js";
import { toast } from "./dialog.js";
import { h, multiline, render } from "./dom.js";
import { moment, plural, sentence } from "./format.js";
import { badge, button, card, eventLink, failure, loading, mono, when } from "./parts.js";

/** The closing quote is optional, or a string that was cut off would take quadratic time. */
const JSON_TOKEN = /("(?:[^"\\]|\\.)*"?:?|-?\d[\d.eE+-]*|true|false|null)/;
const SIGNS = { same: " ", removed: "-", added: "+", gap: "⋯" };

/**
 * Returns the function that draws the body's card into `slot`.
 * @param {Element} slot
 * @param {AbortSignal} signal
 */
export function bodyCard(slot, signal) {
  /** @type {EventDetails | undefined} */
  let drawn;

  /** @param {EventDetails} event */
  function hide(event) {
    const tools = !event.erased && [
      button("Download", () => download(event.key)),
      toggle("Show body", () => show(event)),
    ];
    const note = event.erased
      ? "Its content has been erased."
      : "It may hold personal data, so it is loaded only on request.";
    render(slot, card("Body", h("div", {}, tools), h("p", { class: "note" }, note)));
  }

  /** @param {EventDetails} event */
  async function show(event) {
    const hidden = new AbortController();
    const close = () => {
      hidden.abort();
      hide(event);
    };
    const tools = () =>
      h(
        "div",
        {},
        button("Download", () => download(event.key)),
        toggle("Hide body", close),
      );
    const load = (/** @type {AbortSignal} */ until) => get("body", { key: event.key }, until).then(formatted);
    await reveal(load, AbortSignal.any([signal, hidden.signal]), (it) =>
      render(slot, card("Body", tools(), it)),
    );
  }

  // A body changes only by erasure, and drawing a large one at each poll would be slow.
  return (/** @type {EventDetails} */ event) => {
    if (drawn?.erased !== event.erased) hide(event);
    drawn = event;
  };
}

/**
 * Returns the function that draws the variants' card into `slot`.
 * @param {Element} slot
 * @param {AbortSignal} signal
 */
export function comparison(slot, signal) {
  const [list, shown] = [h("div"), h("div")];
  let comparing = new AbortController();
  /** The key of the event that the diff on screen is with. @type {string | undefined} */
  let compared;

  /** @param {Summary} event @param {Summary} other */
  function compare(event, other) {
    comparing.abort();
    comparing = new AbortController();
    compared = other.key;
    const [first, second] =
      Date.parse(other.received) <= Date.parse(event.received) ? [other, event] : [event, other];
    const name = `the ${other.variant ? "variant" : "first event"} of ${moment(other.received)} (${shortName(other.key)})`;
    const [older, newer] = first === event ? ["this event", name] : [name, "this event"];
    /** @param {AbortSignal} until */
    const load = async (until) =>
      differences(await get("diff", { first: first.key, second: second.key }, until), older, newer);
    reveal(load, AbortSignal.any([signal, comparing.signal]), (it) => render(shown, it));
  }

  return (/** @type {EventDetails} */ event) => {
    if (event.variants.length === 0) return render(slot);
    if (!list.isConnected) render(slot, card("Others with this id", null, list, shown));
    if (event.erased || !event.variants.some((it) => it.key === compared && it.state !== "erased")) {
      comparing.abort();
      render(shown);
    }
    const items = event.variants.map((other) => {
      const fields = other.changed.map((pointer, index) => [
        index > 0 && ", ",
        pointer ? mono(pointer) : "the whole body",
      ]);
      return h(
        "li",
        { "data-key": other.key },
        h(
          "div",
          {},
          h("a", { href: eventLink(other.key) }, other.variant ? "Variant" : "First event"),
          badge(other.state),
          when(other.received, moment),
          mono(shortName(other.key)),
          !event.erased &&
            other.state !== "erased" &&
            button("Compare", () => compare(event, other), { "aria-keyshortcuts": "d" }),
        ),
        fields.length > 0 && h("small", {}, "Differs in ", fields),
      );
    });
    const more =
      event.more_variants > 0 && h("p", { class: "note" }, `And ${plural(event.more_variants, "other")}.`);
    render(list, h("ul", { class: "variants" }, items), more);
  };
}

/** @param {string} label @param {() => unknown} onclick */
const toggle = (label, onclick) => button(label, onclick, { "data-key": "toggle", "aria-keyshortcuts": "b" });

/**
 * Shows a placeholder, and then what `load` gives, or why it failed.
 * @param {(signal: AbortSignal) => Promise<Child>} load
 * @param {AbortSignal} signal
 * @param {(content: Child) => void} show
 */
export async function reveal(load, signal, show) {
  show(loading());
  const content = await load(signal).catch((error) => failure(error, () => reveal(load, signal, show)));
  if (!signal.aborted) show(content);
}

/** @param {Formatted} body */
export function formatted({ text, form, utf8, truncated }) {
  return [
    form === "bytes" && h("p", { class: "note" }, "It is not text, so its bytes are shown in hex."),
    form === "fields" && h("p", { class: "note" }, "It is a form, so its fields are shown decoded."),
    text
      ? h("pre", { tabindex: 0 }, form === "json" ? highlighted(text) : multiline(text))
      : h("p", { class: "note" }, "It is empty."),
    !utf8 &&
      form !== "bytes" &&
      h("p", { class: "note" }, "It is not UTF-8, so some bytes show as �. The download is exact."),
    truncated && h("p", { class: "note" }, "Only the start is shown. The download is whole."),
  ];
}

/** @param {string} json */
function highlighted(json) {
  return json.split(JSON_TOKEN).map((part, index) => {
    if (index % 2 === 0) return multiline(part);
    const kind = part.endsWith(":") ? "name" : part.startsWith('"') ? "string" : "literal";
    return h("bdi", { class: `json-${kind}` }, part);
  });
}

/** @param {Diff} diff @param {string} older @param {string} newer */
function differences({ lines, truncated }, older, newer) {
  if (lines.length === 0)
    return h(
      "p",
      { class: "note" },
      "They differ only in white space or encoding, such as a final line end, or in bytes that are not text.",
    );
  const rows = lines.map(({ change, text }) =>
    h("span", { class: change, "data-sign": SIGNS[change] }, multiline(text)),
  );
  return [
    h("p", { class: "note" }, `Lines marked − are only in ${older}, and lines marked + only in ${newer}.`),
    h("pre", { class: "diff", tabindex: 0 }, rows),
    truncated && h("p", { class: "note" }, "Only the first differences are shown."),
  ];
}

/** A short name that differs between an event and its variants. @param {string} key */
const shortName = (key) => key.slice(0, 8) + (key.endsWith("/e") ? "" : `-${key.slice(-8)}`);

/** Pokea chooses the file's name and type, so that a sender cannot make the file executable. @param {string} key */
async function download(key) {
  try {
    const href = URL.createObjectURL(await bytes(key));
    h("a", { href, download: `event-${shortName(key)}.bin` }).click();
    URL.revokeObjectURL(href);
  } catch (error) {
    toast(sentence(error), "bad");
  }
}

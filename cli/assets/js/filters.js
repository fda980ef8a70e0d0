// The event list's filters: an ordinary form, which is built once and never redrawn.

import { h } from "./dom.js";
import { moment } from "./format.js";
import { button, eventsLink } from "./parts.js";

/** @type {State[]} */
const STATES = [
  "dead",
  "held",
  "retrying",
  "pending",
  "dismissed",
  "done",
  "superseded",
  "unrouted",
  "erased",
];
/** @type {[minutes: string, label: string][]} */
const PERIODS = [
  ["15", "Last 15 minutes"],
  ["60", "Last hour"],
  ["1440", "Last 24 hours"],
  ["10080", "Last 7 days"],
];

/**
 * Returns the form, and the function that reads what is on screen, submitted or not.
 * @param {Inbox} inbox
 * @param {Record<string, string>} filter
 * @param {() => void} onchange
 */
export function filterForm(inbox, filter, onchange) {
  /** @param {string} name @param {string} label @param {string} any @param {[string, string][]} options */
  const select = (name, label, any, options) =>
    h(
      "select",
      { name, "aria-label": label },
      h("option", { value: "" }, any),
      options.map(([value, text]) => h("option", { value, selected: value === filter[name] }, text)),
    );
  /** The URL's own value is always among the options. @param {string} name @param {string[]} values @returns {[string, string][]} */
  const plain = (name, values) =>
    [...new Set([...values, filter[name]])].flatMap((it) => (it ? [[it, it]] : []));
  /** @param {string} name @param {string} label @param {string} placeholder @param {string} key */
  const text = (name, label, placeholder, key) =>
    h("input", {
      name,
      value: filter[name],
      placeholder,
      spellcheck: "false",
      autocomplete: "off",
      "aria-label": label,
      "aria-keyshortcuts": key,
    });
  /** Conditions that came with a link, and can only be removed. @param {string} label @param {string[]} names */
  const chip = (label, names) => {
    const remove = () => {
      element.remove();
      onchange();
    };
    const hidden = names.map((name) => h("input", { type: "hidden", name, value: filter[name] }));
    const element = h(
      "span",
      { class: "chip" },
      hidden,
      button(label, remove, { class: "removable", title: "Remove this filter" }),
    );
    return element;
  };

  const { since, until, batch, minutes } = filter;
  const range = [since, until].map((time) => (time && Date.parse(time) ? moment(time) : "…")).join(" to ");
  /** @type {[string, string][]} */
  const ownPeriod =
    minutes && PERIODS.every(([it]) => it !== minutes) ? [[minutes, `Last ${minutes} minutes`]] : [];
  const form = h(
    "form",
    { class: "filters", onchange, onsubmit: (/** @type {Event} */ event) => event.preventDefault() },
    select("state", "State", "Any state", plain("state", STATES)),
    select("source", "Source", "Any source", plain("source", inbox.known_sources)),
    select("destination", "Destination", "Any destination", plain("destination", inbox.known_destinations)),
    batch
      ? chip("Items of one batch", ["batch", "since", "oldest_first"])
      : since || until
        ? chip(range, ["since", "until"])
        : select("minutes", "Received", "Any time", [...PERIODS, ...ownPeriod]),
    text("type", "Type", "Type, such as invoice.*", "f"),
    text("contains", "Contains", "Value anywhere in the body", "s"),
    h("a", { class: "clear", href: eventsLink({}) }, "Clear filters"),
  );
  const read = () => {
    const values = [...new FormData(form)].map(([name, value]) => [name, String(value).trim()]);
    return /** @type {Record<string, string>} */ (Object.fromEntries(values.filter(([, value]) => value)));
  };
  return { form, read };
}

/** The filter as the API takes it. @param {Record<string, string>} filter @returns {Params} */
export function selection({ minutes, ...filter }) {
  if (!minutes) return filter;
  // An invalid period is passed on as it is, for the API to refuse.
  return { ...filter, since: new Date(Date.now() - Number(minutes) * 60_000).toJSON() ?? minutes };
}

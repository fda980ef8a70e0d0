// Starts the console, and shows the page that the URL's fragment names.

import { get, search, signIn } from "./api.js";
import { byId, h, render } from "./dom.js";
import { eventPage } from "./event.js";
import { eventsPage, findPage } from "./events.js";
import { handleKey, showShortcuts } from "./keyboard.js";
import { toggleLive } from "./live.js";
import { overviewPage } from "./overview.js";
import { failure } from "./parts.js";

/** @type {Map<string, [title: string, section: string, show: (visit: Visit) => void]>} */
const PAGES = new Map([
  ["#/events", ["Events", "to-events", eventsPage]],
  ["#/event", ["Event", "to-events", eventPage]],
  ["#/find", ["Find", "to-events", findPage]],
]);

let leaving = new AbortController();

async function navigate() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const page = byId("page");
  const token = /^#token=(.*)/.exec(location.hash)?.[1];
  if (token !== undefined) {
    history.replaceState(null, "", "#/");
    // If it is refused, an earlier token may still hold; if none does, the next call says so.
    await signIn(token).catch(() => {});
  }

  const [path = "", query] = location.hash.split(/\?(.*)/);
  const [title, section, show] = PAGES.get(path) ?? ["Overview", "to-overview", overviewPage];
  for (const link of document.querySelectorAll(".top nav a")) {
    link.ariaCurrent = link.id === section ? "page" : null;
  }
  try {
    const inbox = await get("inbox", {}, signal);
    document.title = `${title} · ${inbox.environment} · Pokea`;
    render(byId("environment"), inbox.environment);
    const focused = document.activeElement?.closest(".filters [id]")?.id;
    page.replaceChildren();
    show({ page, inbox, signal, query: Object.fromEntries(new URLSearchParams(query)) });
    // A filter that has just been changed keeps the focus.
    ((focused && document.getElementById(focused)) || page).focus({ preventScroll: true });
    scrollTo(0, 0);
  } catch (error) {
    if (!signal.aborted) page.replaceChildren(h("div", { class: "card" }, failure(error, navigate)));
  }
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = (localStorage.getItem("theme") ?? system) === "dark" ? "light" : "dark";
  if (other === system) localStorage.removeItem("theme");
  else localStorage.setItem("theme", other);
  applyTheme();
}

function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "system";
}

/** @param {SubmitEvent} event */
function find(event) {
  event.preventDefault();
  const form = /** @type {HTMLFormElement} */ (event.target);
  location.hash = `#/find${search({ id: String(new FormData(form).get("id")) })}`;
  form.reset();
}

byId("find").onsubmit = find;
byId("theme").onclick = switchTheme;
byId("help").onclick = showShortcuts;
byId("live").onclick = () => (byId("live").ariaPressed = String(toggleLive()));
addEventListener("keydown", handleKey);
addEventListener("hashchange", navigate);
applyTheme();
navigate();

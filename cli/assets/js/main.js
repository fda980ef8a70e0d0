// Starts the console, and shows the page that the URL's fragment names.

import { ApiError, get, search, signIn } from "./api.js";
import { reportUnfinished } from "./bulk.js";
import { closeDialogs } from "./dialog.js";
import { byId, h, render } from "./dom.js";
import { eventPage } from "./event.js";
import { eventsPage, findPage } from "./events.js";
import { handleKey, showShortcuts } from "./keyboard.js";
import { toggleLive } from "./live.js";
import { overviewPage } from "./overview.js";
import { failure, loading } from "./parts.js";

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
  closeDialogs();
  page.replaceChildren(loading());
  const token = /^#token=(.*)/.exec(location.hash)?.[1];
  if (token !== undefined) {
    history.replaceState(null, "", localStorage.getItem("wanted") ?? "#/");
    localStorage.removeItem("wanted");
    // If the token is refused, an earlier token may still be valid. Otherwise the next call reports it.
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
    page.replaceChildren();
    show({ page, inbox, signal, query: Object.fromEntries(new URLSearchParams(query)) });
    if (!document.activeElement?.matches("input")) page.focus({ preventScroll: true });
    scrollTo(0, 0);
  } catch (error) {
    // The link with the token leads on to the page that was asked for.
    if (error instanceof ApiError && error.status === 401)
      localStorage.setItem("wanted", location.hash || "#/");
    if (!signal.aborted)
      page.replaceChildren(h("div", { class: "card unavailable" }, failure(error, navigate)));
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
  byId("page").focus({ preventScroll: true });
}

byId("find").onsubmit = find;
byId("theme").onclick = switchTheme;
byId("help").onclick = showShortcuts;
byId("live").onclick = () => (byId("live").ariaPressed = String(toggleLive()));
addEventListener("keydown", handleKey);
addEventListener("hashchange", navigate);
history.scrollRestoration = "manual";
applyTheme();
navigate();
reportUnfinished();

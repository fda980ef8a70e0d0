// Dialogs and toasts.

import { byId, h, render } from "./dom.js";
import { button } from "./parts.js";

const TOAST_TIME = { good: 5000, bad: 15_000 };

/** Opens a modal dialog. @param {string} title @returns {Dialog} */
export function openDialog(title) {
  const [content, footer] = [h("div", { class: "content", tabindex: -1 }), h("footer")];
  const dialog = h("dialog", { "aria-label": title }, h("h2", {}, title), content, footer);
  const closing = new AbortController();
  dialog.onclose = () => {
    closing.abort();
    dialog.remove();
  };
  document.body.append(dialog);
  dialog.showModal();

  const close = () => dialog.close();
  /** @type {Dialog["show"]} */
  const show = (text, leave, action) => {
    content.replaceChildren();
    render(content, text);
    render(footer, button(leave, close), action);
    footer.querySelector("button")?.focus();
  };
  /** @type {Dialog["ask"]} */
  const ask = (text, verb) =>
    new Promise((resolve) => {
      closing.signal.addEventListener("abort", () => resolve(false));
      show(
        text,
        "Cancel",
        button(verb, () => resolve(true), { class: "primary" }),
      );
    });
  /** @type {Dialog["work"]} */
  const work = (text, leave) => {
    if (!footer.querySelector("[data-key=stop]")) content.focus();
    render(content, text);
    render(footer, leave && button(leave, close, { "data-key": "stop" }));
  };
  return { show, ask, work, close, closed: closing.signal };
}

/** A dialog belongs to the page that opened it. */
export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/** @param {string} text @param {"good" | "bad"} tone */
export function toast(text, tone = "good") {
  const message = h("p", { class: tone }, text);
  byId("toasts").append(message);
  setTimeout(() => message.remove(), TOAST_TIME[tone]);
}

// Dialogs and passing messages.

import { byId, h, render } from "./dom.js";
import { button } from "./parts.js";

const TOAST_TIME = { good: 5000, bad: 15_000 };

/** Opens a modal dialog. `closed` ends with it, by Escape too. @param {string} title */
export function openDialog(title) {
  const [content, footer] = [h("div", { class: "content" }), h("footer")];
  const dialog = h("dialog", { "aria-label": title }, h("h2", {}, title), content, footer);
  const closing = new AbortController();
  dialog.onclose = () => {
    closing.abort();
    dialog.remove();
  };
  document.body.append(dialog);
  dialog.showModal();

  const close = () => dialog.close();
  /**
   * The focus starts on the button that leaves, so that a stray Enter confirms nothing.
   * @param {Child} text
   * @param {string} leave
   * @param {Child} [action]
   */
  const show = (text, leave, action) => {
    render(content, text);
    render(footer, button(leave, close), action);
    footer.querySelector("button")?.focus();
  };
  /** @param {Child} text @param {string} verb @returns {Promise<boolean>} */
  const ask = (text, verb) =>
    new Promise((resolve) => {
      closing.signal.addEventListener("abort", () => resolve(false));
      show(
        text,
        "Cancel",
        button(verb, () => resolve(true), { class: "primary" }),
      );
    });
  return { show, ask, close, closed: closing.signal };
}

/** @param {string} title @param {Child} text @param {string} verb */
export async function confirm(title, text, verb) {
  const dialog = openDialog(title);
  const agreed = await dialog.ask(text, verb);
  dialog.close();
  return agreed;
}

/** @param {string} text @param {"good" | "bad"} tone */
export function toast(text, tone = "good") {
  const message = h("p", { class: tone }, text);
  byId("toasts").append(message);
  setTimeout(() => message.remove(), TOAST_TIME[tone]);
}

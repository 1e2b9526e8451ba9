// A control gets a shortcut by its `aria-keyshortcuts` attribute, and a view by its `key`, pressed after `g`.

/** @import { View } from "../views/registry.js" */
import { h } from "../core/dom.js";
import { openDialog } from "./forms.js";

const SHORTCUTS = [
  ["/", "Go to the pattern"],
  ["w", "Write an entry"],
  ["j k", "Next and previous row; Enter opens it"],
  ["[ ]", "Previous and next page"],
  ["e", "Edit the entry"],
  ["p", "Pause and resume the live tail"],
  ["Ctrl+Enter", "Submit a dialog"],
  ["Esc", "Close a dialog, or leave a field"],
];

/** @param {View[]} offered */
export function openShortcuts(offered) {
  const views = offered.flatMap(({ key, title }) => (key ? [[`g ${key}`, `Go to ${title}`]] : []));
  const rows = [...SHORTCUTS, ...views].map(([keys = "", effect]) => [
    h(
      "dt",
      {},
      keys.split(" ").map((key) => h("kbd", {}, key)),
    ),
    h("dd", {}, effect),
  ]);
  openDialog({ title: "Keyboard" }, h("dl", { class: "facts" }, rows));
}

/** @param {() => View[]} offered @param {(view: string) => void} goTo @param {AbortSignal} signal */
export function listenForKeys(offered, goTo, signal) {
  let previous = "";
  /** @param {KeyboardEvent} event */
  const onKey = (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    if (target instanceof HTMLElement && target.matches("input, textarea, select")) {
      if (key === "Escape") target.blur();
      return;
    }
    const view = previous === "g" && offered().find((known) => known.key === key);
    const control = document.querySelector(`[aria-keyshortcuts="${CSS.escape(key)}"]`);
    previous = key;
    if (view) goTo(view.name);
    else if (key === "j" || key === "k") moveFocus(key === "j" ? 1 : -1);
    else if (control instanceof HTMLInputElement) control.focus();
    else if (control instanceof HTMLElement) control.click();
    else if (key === "/") goTo("entries");
    else return;
    event.preventDefault();
  };
  document.addEventListener("keydown", onKey, { signal });
}

/** @param {number} step */
function moveFocus(step) {
  const rows = [...document.querySelectorAll("main tbody tr:not([hidden]):has(a)")];
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  rows[Math.max(0, at + step)]?.querySelector("a")?.focus();
}

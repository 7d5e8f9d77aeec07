// Keyboard shortcuts. A key pressed while a view loads is queued, so that it acts on the requested rows.

import { getElement } from "./dom.js";

const main = getElement("main");
const search = /** @type {HTMLInputElement} */ (getElement("search"));

/** @type {Record<string, () => void>} */
const ACTIONS = {
  j: () => moveFocus(1),
  k: () => moveFocus(-1),
  Enter: () => document.activeElement instanceof HTMLAnchorElement && document.activeElement.click(),
};

/** @type {(() => void)[]} */
let queue = [];
/** The fragment whose rows are in `main`. */
let displayedHash = /** @type {string | null} */ (null);

/** @param {number} step */
function moveFocus(step) {
  main.classList.remove("first-frame");
  const rows = [...main.querySelectorAll(":is(tbody tr, [data-row]):has(a)")];
  const index = rows.findLastIndex((row) => row.contains(document.activeElement));
  rows[Math.max(index + step, 0)]?.querySelector("a")?.focus();
}

function runQueuedActions() {
  while (queue.length && displayedHash === location.hash) queue.shift()?.();
}

/**
 * Runs the queued keys on the view of the current fragment, or discards them.
 * @param {boolean} isDisplayed False if the view failed to load, or if other input supersedes the keys.
 */
export function flushKeys(isDisplayed) {
  if (isDisplayed) displayedHash = location.hash;
  else queue = [];
  runQueuedActions();
}

/** @param {KeyboardEvent} event */
export function handleKeydown(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target instanceof HTMLSelectElement) return;
  let key = event.key;
  if (event.target === search) {
    if (key !== "Enter" && key !== "ArrowDown") return;
    main.focus({ preventScroll: true });
    key = "j";
  }
  if (key === "/") {
    event.preventDefault();
    queue = [];
    search.focus();
    search.select();
  }
  const isNativeEnter = key === "Enter" && (displayedHash === location.hash || !main.contains(document.activeElement));
  const action = ACTIONS[key];
  if (!action || isNativeEnter) return;
  event.preventDefault();
  queue.push(action);
  runQueuedActions();
}

// Keeps the scroll position and the focused link of each history entry, for Back and Forward.

import { getElement } from "./dom.js";

/** @typedef {{ scrollY: number, selector: string | null }} Position */

const main = getElement("main");
/** @type {Map<number, Position>} */
const positions = new Map();
/** The id of the history entry that `main` displays. */
let displayedEntryId = 0;

history.scrollRestoration = "manual";

/** Returns the id of the current history entry, and assigns one if it has none. */
function getEntryId() {
  if (!history.state) history.replaceState(Math.random(), "");
  return /** @type {number} */ (history.state);
}

/** Saves the position of the displayed entry. Call it before `main` changes. */
export function savePosition() {
  const link = main.querySelector("a:focus");
  const key = link?.parentElement?.closest("[data-key]")?.getAttribute("data-key");
  const scope = key == null ? "" : `[data-key="${CSS.escape(key)}"] `;
  const selector = link && `${scope}a[href="${CSS.escape(link.getAttribute("href") ?? "")}"]`;
  positions.set(displayedEntryId, { scrollY, selector });
}

/**
 * After a render, restores the position of a revisited entry. A new entry starts at the top if `isNewSubject`,
 * and otherwise keeps the position, as for a filter or another page of rows.
 * @param {boolean} isNewSubject
 */
export function restorePosition(isNewSubject) {
  const previousEntryId = displayedEntryId;
  displayedEntryId = getEntryId();
  if (!previousEntryId || previousEntryId === displayedEntryId) return;
  const position = positions.get(displayedEntryId);
  if (!position && !isNewSubject) return;
  scrollTo(0, position?.scrollY ?? 0);
  if (document.activeElement?.matches("input, select")) return;
  const link = position?.selector ? main.querySelector(position.selector) : null;
  if (link instanceof HTMLElement) link.focus({ preventScroll: true });
  else if (isNewSubject) main.focus({ preventScroll: true });
}

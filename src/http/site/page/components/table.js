// Tables, pagination, and the messages of empty lists.

import { h } from "../dom.js";
import { buildUnfilteredUrl } from "../filters.js";
import { formatNumber } from "../format.js";
import { buildCurrentViewUrl, getCurrentRoute } from "../route.js";

/** @import { Child } from "../view.js" */

export const PAGE_SIZE = 50;

/**
 * @template T
 * @typedef {object} Column
 * @property {string} name
 * @property {(row: T) => Child} cell
 * @property {"number" | "wide" | "name" | "trend"} [kind]
 * @property {string | false} [sort] The `sort` parameter that the column's heading links to.
 */

/**
 * @template T
 * @param {T[]} rows
 * @param {(row: T) => string} getKey
 * @param {(Column<T> | false)[]} requested
 */
export function renderTable(rows, getKey, requested) {
  const columns = requested.filter((column) => column !== false);
  const headings = columns.map(({ name, kind, sort }) => {
    const isSorted = sort === (getCurrentRoute().parameters.sort ?? "worst");
    return h(
      "th",
      { class: kind, scope: "col", "aria-sort": isSorted && (sort === "name" ? "ascending" : "descending") },
      sort ? h("a", { href: buildCurrentViewUrl({ sort }) }, name) : name,
    );
  });
  const body = rows.map((row) => {
    const cells = columns.map(({ name, kind, cell }) => h("td", { class: kind, "data-label": name }, cell(row)));
    return h("tr", { "data-key": getKey(row) }, cells);
  });
  return h("div.card.rows", {}, h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, body)));
}

/** @param {Child[]} children */
export function renderEmpty(...children) {
  return h("p.card.empty", {}, ...children);
}

/**
 * Renders why a list has no items: the cluster is unreachable, filters exclude them, or else `message`.
 * @param {{ up: boolean }} response
 * @param {string} noun
 * @param {(string | undefined)[]} filters The values of the filters that the request applied.
 * @param {Child} message
 */
export function renderEmptyList({ up }, noun, filters, message) {
  if (!up) return renderEmpty(h("span.unknown", {}, "Unknown"), " until kfresh reaches the cluster.");
  if (!filters.some(Boolean)) return renderEmpty(message);
  return renderEmpty(`No ${noun} matches the filters. `, h("a", { href: buildUnfilteredUrl() }, "Clear them"));
}

/**
 * Renders the items of `page` with links to its other pages, or `empty` if the whole list is empty.
 * @template T
 * @param {{ items: T[], total: number, offset: number, limit: number }} page
 * @param {(items: T[]) => Child} renderItems
 * @param {Child} empty
 */
export function renderPage({ items, total, offset, limit }, renderItems, empty) {
  if (!total) return empty;
  const lastOffset = Math.floor((total - 1) / limit) * limit;
  if (!items.length) {
    const href = buildCurrentViewUrl({ offset: lastOffset || null });
    return renderEmpty(
      `This page is past the end of a list of ${formatNumber(total)}. `,
      h("a", { href }, "Last page"),
    );
  }
  // A disabled link stays in the document, so that it keeps the focus.
  const renderLink = (/** @type {string} */ name, /** @type {number} */ start, /** @type {boolean} */ isEnabled) =>
    h(
      "a",
      {
        href: buildCurrentViewUrl({ offset: (isEnabled ? start : offset) || null }),
        "aria-disabled": !isEnabled && "true",
      },
      name,
    );
  const range = `${formatNumber(offset + 1)} to ${formatNumber(offset + items.length)} of ${formatNumber(total)}`;
  return [
    renderItems(items),
    items.length < total &&
      h(
        "nav.pager",
        { "aria-label": "Pages" },
        h("span", { role: "status" }, range),
        renderLink("Previous", Math.max(offset - limit, 0), offset > 0),
        renderLink("Next", offset + limit, offset + limit < total),
      ),
  ];
}

/**
 * Renders a link to the whole list if `page` has only its first items.
 * @param {{ items: unknown[], total: number }} page
 * @param {string} href
 */
export function renderOverflowLink({ items, total }, href) {
  return (
    total > items.length &&
    h("p.pager", {}, h("span", {}, `The first ${items.length} of ${formatNumber(total)}`), h("a", { href }, "See all"))
  );
}

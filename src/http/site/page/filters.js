// The search box and the filter and sort controls. Their state is the URL fragment.

import { getElement, h, patchChildren } from "./dom.js";
import { formatLabel } from "./format.js";
import { buildCurrentViewUrl, getCurrentRoute } from "./route.js";

/** @import { Owner } from "./api.js" */
/** @import { View } from "./view.js" */

const STATUSES = "stalled stopped blocked unavailable missing falling_behind catching_up unknown ok".split(" ");
const STATES = ["open", "closed", "expired"];
/** The option of the status filter that stands for the parameter `late=true`. */
const LATE = "late";
const FILTER_PARAMETERS = ["q", "owner", "status", "late", "state", "kind", "topic", "group"];

const search = /** @type {HTMLInputElement} */ (getElement("search"));

/** Returns the URL of the current list without filters. */
export function buildUnfilteredUrl() {
  return buildCurrentViewUrl(Object.fromEntries(FILTER_PARAMETERS.map((name) => [name, null])));
}

/** @param {string[]} codes @returns {[string, string][]} */
function buildOptions(codes) {
  return codes.map((code) => [code, code === "ok" ? "OK" : formatLabel(code)]);
}

/**
 * @param {string} name The parameter.
 * @param {[string, string][]} options Values and labels. The empty value removes the parameter.
 * @param {string} selected Added to the options if absent, so that an active filter is always visible.
 */
function renderSelect(name, options, selected = "") {
  const all = options.some(([value]) => value === selected) ? options : [...options, [selected, selected]];
  return h(
    "label",
    { class: selected ? `${name} active` : name, "data-key": name },
    formatLabel(name),
    h(
      "select",
      { id: name },
      all.map(([value, label]) => h("option", { value, selected: value === selected && "", "data-key": value }, label)),
    ),
  );
}

/**
 * @param {View | undefined} view
 * @param {Owner[]} owners
 */
export function updateFilters(view, owners) {
  const { q = "", owner, status, late, state, sort } = getCurrentRoute().parameters;
  getElement("filters").hidden = !view?.search;
  search.ariaLabel = search.placeholder = view?.search ?? "";
  if (search.value !== q) search.value = q;
  const selects = {
    owner: () => renderSelect("owner", [["", "All"], ...owners.map(buildOwnerOption)], owner),
    status: () =>
      renderSelect(
        "status",
        [["", "All"], ...buildOptions([LATE, ...STATUSES])],
        status ?? (late && (late === "true" ? LATE : `late=${late}`)),
      ),
    state: () => renderSelect("state", [["", "All"], ...buildOptions(STATES)], state),
  };
  const sorts = Object.entries(view?.sorts ?? {});
  const defaultSort = sorts[0]?.[0];
  patchChildren(
    getElement("selects"),
    view?.filters?.map((name) => selects[name]()),
    defaultSort &&
      renderSelect(
        "sort",
        sorts.map(([value, label]) => [value === defaultSort ? "" : value, label]),
        sort === defaultSort ? "" : sort,
      ),
  );
}

/** @param {Owner} owner @returns {[string, string]} */
function buildOwnerOption({ name, late_groups }) {
  return [name, late_groups ? `${name} (${late_groups} late)` : name];
}

/** @param {() => void} handleSearch Called after the search changed the URL, which fires no `hashchange`. */
export function addFilterListeners(handleSearch) {
  search.addEventListener("input", () => {
    history.replaceState(history.state, "", buildCurrentViewUrl({ q: search.value || null }));
    handleSearch();
  });
  getElement("selects").addEventListener("change", ({ target }) => {
    const { id, value } = /** @type {HTMLSelectElement} */ (target);
    const changes = { [id]: value || null };
    if (id === "status") Object.assign(changes, value === LATE ? { status: null, late: true } : { late: null });
    location.hash = buildCurrentViewUrl(changes);
  });
}

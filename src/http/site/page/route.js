// Routing by URL fragment.

/** @typedef {Record<string, string | number | boolean | null | undefined>} Parameters */

/** The parameters that links to other views inherit. */
const INHERITED_PARAMETERS = ["cluster", "owner", "status", "late"];

/** @param {string} hash */
function parseRoute(hash) {
  const [view = "", ...query] = hash.replace(/^#\/?/, "").split("?");
  return { hash, view: view || "groups", parameters: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

/** Every link needs the route, so it is parsed once. */
let currentRoute = parseRoute(location.hash);

/** @returns {{ view: string, parameters: Readonly<Record<string, string>> }} */
export function getCurrentRoute() {
  if (currentRoute.hash !== location.hash) currentRoute = parseRoute(location.hash);
  return currentRoute;
}

/**
 * Encodes the non-null `parameters` as a query string with its `?`.
 * @param {Parameters} parameters
 */
export function encodeQuery(parameters) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) => (value == null ? [] : [[name, String(value)]]));
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

/**
 * Returns the URL of `view` with the current cluster, owner and status, unless `parameters` overrides them.
 * @param {string} view
 * @param {Parameters} parameters
 */
export function buildViewUrl(view, parameters = {}) {
  const current = getCurrentRoute().parameters;
  const inherited = INHERITED_PARAMETERS.filter((name) => !(name in parameters)).map((name) => [name, current[name]]);
  return `#/${view}${encodeQuery({ ...parameters, ...Object.fromEntries(inherited) })}`;
}

/**
 * Returns the URL of one item, without the current filters, so that it can be shared.
 * @param {string} view
 * @param {string} cluster
 * @param {Parameters} fields Its `id`, and the fields to show once kfresh no longer has the item.
 */
export function buildPermalink(view, cluster, fields) {
  return `#/${view}${encodeQuery({ ...fields, cluster })}`;
}

/**
 * Returns the current view's URL with `changes` applied and `offset` reset.
 * @param {Parameters} changes
 */
export function buildCurrentViewUrl(changes) {
  const { view, parameters } = getCurrentRoute();
  return buildViewUrl(view, { ...parameters, offset: null, ...changes });
}

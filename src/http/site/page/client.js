// The API client.

import { encodeQuery, getCurrentRoute } from "./route.js";

/** @import { Routes } from "./api.js" */
/** @import { Parameters } from "./route.js" */

const TIMEOUT_MS = 10_000;

/** An error response from the API. */
export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * Returns null for a 404, and throws any other `error`.
 * @param {unknown} error
 */
export function ignoreNotFound(error) {
  if (error instanceof ApiError && error.status === 404) return null;
  throw error;
}

let controller = new AbortController();
let serverTime = 0;

/** Aborts the requests in flight, and returns the signal that the next call aborts. */
export function restartRequests() {
  controller.abort();
  controller = new AbortController();
  return controller.signal;
}

/** Returns the `Date` of the latest response in seconds since the epoch. The browser's own clock may be wrong. */
export function getServerTime() {
  return serverTime;
}

/**
 * @template {keyof Routes} Route
 * @param {Route} route
 * @param {Parameters} parameters `cluster` defaults to that of the current route.
 * @param {string} pathParameter The value of the placeholder in `route`.
 * @returns {Promise<Routes[Route]>}
 */
export async function fetchApi(route, parameters = {}, pathParameter = "") {
  const path = route.replace(/{.*}/, encodeURIComponent(pathParameter));
  const query = encodeQuery({ cluster: getCurrentRoute().parameters.cluster, ...parameters });
  // fetch rejects a URL with credentials, which a relative URL would inherit from the page.
  const url = `${location.origin}${location.pathname.replace(/[^/]*$/, "")}api/v1/${path}${query}`;
  const response = await fetch(url, { signal: AbortSignal.any([controller.signal, AbortSignal.timeout(TIMEOUT_MS)]) });
  serverTime = Date.parse(response.headers.get("date") ?? "") / 1000 || 0;
  if (response.ok) return response.json();
  const body = await response.json().catch(() => ({}));
  if (body.error) throw new ApiError(body.error, response.status);
  // A `pathParameter` that is empty or `..` matches no route.
  if (response.status === 404 && path !== route) throw new ApiError("kfresh has no item of that name", 404);
  throw new Error(`HTTP ${response.status}`);
}

// Loads and refreshes the view of the current route.

import { ApiError, fetchApi, ignoreNotFound, restartRequests } from "./client.js";
import { escapeInvisible, getElement, h, patchChildren } from "./dom.js";
import { addFilterListeners, buildUnfilteredUrl, updateFilters } from "./filters.js";
import { formatLabel } from "./format.js";
import { findStaleReason, updateHeader } from "./header.js";
import { flushKeys, handleKeydown } from "./keyboard.js";
import { restorePosition, savePosition } from "./position.js";
import { buildViewUrl, getCurrentRoute } from "./route.js";
import { findingsView, findingView } from "./views/findings.js";
import { groupView } from "./views/group.js";
import { groupsView } from "./views/groups.js";
import { pipelinesView } from "./views/pipelines.js";
import { problemsView } from "./views/problems.js";
import { topicView } from "./views/topic.js";
import { topicsView } from "./views/topics.js";
import { violationsView, violationView } from "./views/violations.js";

/** @import { Owner } from "./api.js" */
/** @import { FrameState } from "./header.js" */
/** @import { Child } from "./view.js" */

const VIEWS = new Map([
  ["groups", groupsView],
  ["group", groupView],
  ["problems", problemsView],
  ["pipelines", pipelinesView],
  ["topics", topicsView],
  ["topic", topicView],
  ["findings", findingsView],
  ["finding", findingView],
  ["violations", violationsView],
  ["violation", violationView],
]);
/** The API's maximum `limit`. */
const MAX_OWNERS = 1000;

const main = getElement("main");
/** @type {FrameState} */
const state = { clusters: [], cluster: undefined, problemCount: 0, error: null, isPaused: false };
/** @type {Owner[]} */
let ownerList = [];
/** The fragment that `main` displays, and the parts of it that identify the subject. */
let displayed = { hash: "", subject: "" };
let timer = 0;
let isFirstFrame = true;

async function refreshView() {
  clearTimeout(timer);
  const signal = restartRequests();
  const { view, parameters } = getCurrentRoute();
  try {
    const hasOwnerFilter = VIEWS.get(view)?.filters?.includes("owner");
    // A 404 means an unknown cluster.
    const [render, { version, items }, problems, owners] = await Promise.all([
      loadView(view, parameters),
      fetchApi("clusters", { cluster: null }),
      fetchApi("problems", { owner: parameters.owner, limit: 0 }).catch(ignoreNotFound),
      hasOwnerFilter ? fetchApi("owners", { limit: MAX_OWNERS }).catch(ignoreNotFound) : null,
    ]);
    if (signal.aborted) return;
    const cluster = items.find(({ name }) => name === (parameters.cluster ?? name));
    Object.assign(state, { clusters: items, cluster, problemCount: problems?.total ?? 0, error: null });
    if (owners) ownerList = owners.items;
    patchChildren(getElement("version"), `kfresh ${version}`);
    const unknownCluster = () => renderError("kfresh monitors no cluster of that name", "#/groups");
    updateMain(cluster ? render(cluster) : unknownCluster());
  } catch (error) {
    if (signal.aborted) return;
    state.error = /** @type {Error} */ (error).message;
    // Rows of another route would be read as the result of this one.
    if (displayed.hash !== location.hash) clearMain();
    updateFrame();
  }
  main.ariaBusy = "false";
  flushKeys(!state.error);
  const delaySeconds = Math.min(Math.max(state.cluster?.interval_seconds ?? 2, 1), 5);
  if (!state.isPaused && !document.hidden) timer = setTimeout(refreshView, delaySeconds * 1000);
}

/**
 * @param {string} name
 * @param {Record<string, string>} parameters
 */
async function loadView(name, parameters) {
  const view = VIEWS.get(name);
  if (!view) return () => renderError("There is no such page", buildViewUrl("groups"));
  return view.load(parameters).catch((error) => {
    if (!(error instanceof ApiError)) throw error;
    const href = view.tab === name ? buildUnfilteredUrl() : buildViewUrl(view.tab);
    return () => renderError(error.message, href, view.tab);
  });
}

/**
 * @param {string} message
 * @param {string} href The URL of the list to continue with.
 * @param {string} list
 */
function renderError(message, href, list = "groups") {
  return [h("p.card.empty", {}, `${message}. `, h("a", { href }, `See all ${list}`))];
}

/** @param {Child[]} content */
function updateMain(content) {
  const { view, parameters } = getCurrentRoute();
  const { cluster, id, name, topic, group } = parameters;
  const subject = JSON.stringify([view, cluster, id, name, topic, group]);
  const isNewSubject = displayed.subject !== subject;
  if (isFirstFrame) {
    isFirstFrame = false;
    main.classList.add("first-frame");
    requestAnimationFrame(() => setTimeout(() => main.classList.remove("first-frame")));
  }
  if (isNewSubject) clearMain();
  else savePosition();
  patchChildren(main, ...content);
  displayed = { hash: location.hash, subject };
  updateFrame();
  restorePosition(isNewSubject);
}

function clearMain() {
  if (displayed.subject) savePosition();
  main.replaceChildren();
  displayed = { hash: "", subject: "" };
}

function updateFrame() {
  const view = VIEWS.get(getCurrentRoute().view);
  updateHeader(state, view?.tab);
  updateFilters(view, ownerList);
  main.classList.toggle("stale", findStaleReason(state) !== null);
}

/** Marks the displayed content as outdated, and refreshes it. */
function reloadView() {
  main.ariaBusy = "true";
  void refreshView();
}

function handleNavigation() {
  const { view, parameters } = getCurrentRoute();
  document.title = `${escapeInvisible(parameters.id ?? parameters.name ?? formatLabel(view))} · kfresh`;
  if (state.cluster && state.cluster.name !== (parameters.cluster ?? state.clusters[0]?.name)) {
    Object.assign(state, { cluster: undefined, problemCount: 0 });
    ownerList = [];
    clearMain();
  }
  reloadView();
  // The filters of another view have another height, and would shift the rows that are still displayed.
  if (displayed.subject) updateHeader(state, VIEWS.get(view)?.tab);
  else updateFrame();
}

function toggleTheme() {
  const root = document.documentElement;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? preferred) === "dark" ? "light" : "dark";
  localStorage.setItem("kfresh-theme", root.dataset.theme);
}

addEventListener("hashchange", handleNavigation);
addEventListener("keydown", handleKeydown);
addEventListener("pointerdown", () => flushKeys(false));
document.addEventListener("visibilitychange", () => state.isPaused || document.hidden || reloadView());
addFilterListeners(reloadView);
getElement("cluster").addEventListener("change", ({ target }) => {
  const cluster = /** @type {HTMLSelectElement} */ (target).value;
  location.hash = buildViewUrl(VIEWS.get(getCurrentRoute().view)?.tab ?? "groups", { cluster });
});
getElement("pause").addEventListener("click", () => {
  state.isPaused = !state.isPaused;
  getElement("pause").ariaPressed = String(state.isPaused);
  reloadView();
});
getElement("theme").addEventListener("click", toggleTheme);
handleNavigation();

const theme = localStorage.getItem("kfresh-theme");
if (theme) document.documentElement.dataset.theme = theme;

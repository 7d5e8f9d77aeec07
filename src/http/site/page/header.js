// The header and the notices, which state whether the displayed data is current.

import { getServerTime } from "./client.js";
import { getElement, h, patchChildren } from "./dom.js";
import { formatCount, formatLabel, formatNumber, formatTime } from "./format.js";
import { buildViewUrl, getCurrentRoute } from "./route.js";

/** @import { Cluster } from "./api.js" */
/** @import { Child } from "./view.js" */

/**
 * @typedef {object} FrameState
 * @property {Cluster[]} clusters
 * @property {Cluster | undefined} cluster The selected cluster, once it is loaded.
 * @property {number} problemCount The count for the selected owner, or for all.
 * @property {string | null} error Why the latest refresh failed.
 * @property {boolean} isPaused
 */

const TABS = ["groups", "problems", "pipelines", "topics", "findings", "violations"];
/** A poll is overdue after this many intervals and seconds. */
const OVERDUE = { intervals: 3, seconds: 30 };
const MAX_LISTED_BROKERS = 3;

/**
 * Returns why the displayed data is not current, or null if it is.
 * @param {FrameState} state
 * @returns {{ label: string, tone: string, text: string } | null}
 */
export function findStaleReason({ cluster, error, isPaused }) {
  const asOf = cluster ? ` The data is from ${formatTime(cluster.last_poll ?? cluster.at)}.` : "";
  if (error) return { label: "offline", tone: "bad", text: `kfresh does not answer (${error}).${asOf}` };
  if (!cluster) return null;
  const { up, problem, last_poll, interval_seconds } = cluster;
  if (!up && !problem) return { label: "starting", tone: "plain", text: "kfresh is making its first poll." };
  if (!up) {
    const since = last_poll === null ? "" : ` The last successful poll was at ${formatTime(last_poll)}.`;
    return { label: "unreachable", tone: "bad", text: `kfresh cannot poll the cluster: ${problem}.${since}` };
  }
  if (getServerTime() - (last_poll ?? 0) > OVERDUE.intervals * interval_seconds + OVERDUE.seconds)
    return { label: "overdue", tone: "warn", text: `The next poll is overdue.${asOf}` };
  return isPaused ? { label: "paused", tone: "plain", text: `Updates are paused.${asOf}` } : null;
}

/**
 * @param {FrameState} state
 * @param {string | undefined} selectedTab
 */
export function updateHeader(state, selectedTab) {
  const { clusters, cluster, problemCount } = state;
  const stale = findStaleReason(state);
  const select = /** @type {HTMLSelectElement} */ (getElement("cluster"));
  select.hidden = clusters.length < 2;
  patchChildren(
    select,
    clusters.map(({ name }) => h("option", { value: name }, name)),
  );
  const name = getCurrentRoute().parameters.cluster ?? clusters[0]?.name ?? "";
  if (select.value !== name) select.value = name;

  patchChildren(
    getElement("views"),
    TABS.map((tab) =>
      h(
        "a",
        { href: buildViewUrl(tab), "aria-current": tab === selectedTab && "page" },
        formatLabel(tab),
        tab === "problems" &&
          problemCount > 0 &&
          h(`span.count.${stale ? "plain" : "bad"}`, {}, " ", formatNumber(problemCount)),
      ),
    ),
  );

  const unreachable = cluster?.up ? cluster.brokers.filter(({ reachable }) => !reachable) : [];
  const tone = stale?.tone ?? (cluster ? (unreachable.length ? "warn" : "good") : "plain");
  patchChildren(
    getElement("pulse"),
    h(`span.dot.${tone}`, {}),
    select.hidden && h("b", {}, name),
    h("span", {}, stale?.label ?? (cluster?.last_poll ? formatTime(cluster.last_poll) : "loading")),
  );
  patchChildren(
    getElement("notices"),
    stale && h(`p.${stale.tone}`, {}, stale.text),
    unreachable.length > 0 && h("p.warn", {}, describeUnreachableBrokers(unreachable)),
    cluster?.policy_problem && h("p.warn", {}, `The policy on disk is not in force: ${cluster.policy_problem}`),
  );
}

/**
 * @param {Cluster["brokers"]} brokers
 * @returns {Child}
 */
function describeUnreachableBrokers(brokers) {
  const listed = brokers.slice(0, MAX_LISTED_BROKERS).map(({ id, address }) => `${id} (${address})`);
  return [
    `No response from ${formatCount(brokers.length, "broker")}: ${listed.join(", ")}`,
    brokers.length > listed.length ? " and others. " : ". ",
    h("a", { href: buildViewUrl("problems", { owner: null, status: null, late: null }) }, "See the problems"),
  ];
}

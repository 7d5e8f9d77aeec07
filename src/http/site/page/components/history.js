// A group's last 24 hours: its staleness, its lag and a timeline of events.

import { h } from "../dom.js";
import { formatCause, formatCount, formatDuration, formatLabel, formatNumber, formatTime } from "../format.js";
import { getCurrentRoute } from "../route.js";
import { renderTimeChart } from "./charts.js";
import { getStatusClass, renderChoices, renderNote } from "./parts.js";
import { renderEmpty } from "./table.js";

/** @import { Cluster, Group, History, HistoryEvent } from "../api.js" */
/** @import { Point } from "./charts.js" */

/** The seconds of each `range` parameter. */
const RANGES = new Map([
  ["15m", 900],
  ["1h", 3600],
  ["6h", 21_600],
]);
const FIELDS = /** @type {const} */ (["seconds", "lag"]);
const FULL_RANGE_SECONDS = 86_400;

/** @type {Record<string, [label: string, tone: string]>} */
const EVENT_STYLES = {
  recovered: ["Recovered", "good"],
  joined: ["Joined", "plain"],
  left: ["Left", "warn"],
  rewind: ["Rewind", "warn"],
  resize: ["Resize", "warn"],
};

/** @param {HistoryEvent} event */
function describeEvent({ at, kind, cause, topic, summary }) {
  const [label, tone] = EVENT_STYLES[kind] ?? [cause ? formatCause(cause) : formatLabel(kind), "bad"];
  return { at, label, tone, topic, summary, text: `${label}. ${summary}` };
}

/**
 * Returns the peak of each interval at the interval's end, followed by `trend`, which has a point for each poll.
 * @param {Point[]} peaks
 * @param {Point[]} trend
 * @param {number} now
 */
function mergePoints(peaks, trend, now) {
  const trendStart = trend[0]?.at ?? Infinity;
  // The history stores rounded values.
  const exceedsTrend = (/** @type {Point} */ peak) =>
    FIELDS.some((field) => trend.every((point) => (peak[field] ?? 0) > (point[field] ?? 0) * 1.05));
  const earlier = peaks.flatMap((peak, index) => {
    const end = peaks[index + 1]?.at ?? now;
    if (end < trendStart) return { ...peak, at: end };
    // The interval in which `trend` starts adds only a peak that `trend` lacks.
    return peak.at < trendStart && exceedsTrend(peak) ? { ...peak, at: (peak.at + trendStart) / 2 } : [];
  });
  return [...earlier, ...trend];
}

/**
 * @param {History} history
 * @param {Group} group
 * @param {Cluster} cluster
 */
export function renderHistory(history, group, cluster) {
  const [worst] = group.topics;
  const isCombined = group.topic_count > 1;
  const now = cluster.at;
  const cutoff = now - (RANGES.get(getCurrentRoute().parameters.range ?? "") ?? FULL_RANGE_SECONDS);
  const trend = (!isCombined && worst?.trend) || [];
  const points = mergePoints(history.points, trend, now).filter(({ at }) => at >= cutoff);
  const events = history.events.filter(({ at }) => at >= cutoff).map(describeEvent);
  const start = points[0]?.at ?? now;
  const objectives = new Set(group.topics.map((subscription) => subscription.freshness_objective_seconds));
  const options = {
    range: { start, end: now },
    tone: getStatusClass(group),
    markers: events.filter(({ at }) => at >= start),
  };
  const firstAt = history.points[0]?.at ?? now;
  const notes = [
    firstAt > cutoff + (now - cutoff) / 20 &&
      `It begins ${formatDuration(Math.round(now - firstAt))} ago, when kfresh first saw the group.`,
    history.dropped_events > 0 && `${formatCount(history.dropped_events, "older event")} no longer listed.`,
  ];
  return h(
    "section",
    { id: "history", "data-key": "history" },
    h(
      "div.heading",
      {},
      h("h2", {}, "History"),
      renderNote(notes.filter(Boolean).join(" ")),
      renderChoices("range", [
        ...[...RANGES.keys()].map((name) => /** @type {[string, string]} */ ([name, name])),
        [null, "24h"],
      ]),
    ),
    points.length > 0 &&
      h(
        "div.charts",
        {},
        renderTimeChart(isCombined ? "Staleness, maximum of its topics" : "Staleness", points, "seconds", {
          ...options,
          format: formatDuration,
          objective: objectives.size === 1 ? worst?.freshness_objective_seconds : undefined,
        }),
        renderTimeChart(isCombined ? "Lag, sum of its topics" : "Lag", points, "lag", {
          ...options,
          format: formatNumber,
        }),
      ),
    events.length ? renderTimeline(events, isCombined) : renderEmpty("No events in this period."),
  );
}

/**
 * @param {ReturnType<typeof describeEvent>[]} events
 * @param {boolean} showsTopic
 */
function renderTimeline(events, showsTopic) {
  const items = events.map(({ at, label, tone, topic, summary }) =>
    h(
      `li.${tone}`,
      {},
      h("span.dot", {}),
      h("time", {}, formatTime(at)),
      h("b", {}, label),
      h("span", {}, summary, showsTopic && topic && renderNote(topic)),
    ),
  );
  return h("ol.card.timeline", { tabindex: 0, "aria-label": "Timeline, newest first" }, items.reverse());
}

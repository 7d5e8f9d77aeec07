// A group's measurements on one topic, its desired members and its SLO.

import { createSvgElement, h } from "../dom.js";
import { formatCount, formatDuration, formatNumber, formatPercent, formatRate } from "../format.js";
import { VIEW_BOX } from "./charts.js";
import {
  getStatusClass,
  renderDuration,
  renderLag,
  renderNote,
  renderOptional,
  renderStaleness,
  renderTile,
} from "./parts.js";

/** @import { Group, GroupTopic } from "../api.js" */

/**
 * @param {Group} group
 * @param {GroupTopic} subscription
 */
export function renderMeasurements(group, subscription) {
  const {
    totals,
    throughput,
    seconds_until_late,
    end_to_end,
    catch_up_seconds,
    retention_headroom_seconds,
    uncommitted_partitions,
    unmeasured_partitions,
    ahead_of_log,
  } = subscription;
  const idle = group.idle_members === null ? "idle members unknown" : `${formatNumber(group.idle_members)} idle`;
  const members =
    group.members === null ? "the group could not be described" : group.rebalancing ? "rebalancing now" : idle;
  const largest =
    subscription.max_lag && subscription.max_lag_partition !== null
      ? `${formatNumber(subscription.max_lag)} on partition ${subscription.max_lag_partition}`
      : "offsets";
  const warn = { tone: "warn" };
  return h(
    "div.tiles",
    {},
    renderTile(
      "Staleness",
      renderStaleness(subscription, group.summary),
      `objective ${formatDuration(subscription.freshness_objective_seconds)}`,
      {
        tone: subscription.late && subscription.diagnosis?.cause !== "upstream" && getStatusClass(subscription),
      },
    ),
    end_to_end && renderEndToEndTile(end_to_end),
    renderTile("Lag", renderLag(subscription, group.summary), largest),
    renderTile("Members", renderOptional(group.members, formatNumber), members),
    throughput &&
      renderTile("Consumed", formatRate(throughput.consume_rate), `${formatRate(throughput.produce_rate)} arriving`),
    seconds_until_late !== null &&
      renderTile("Late in", formatDuration(seconds_until_late), "at the latest rates", warn),
    catch_up_seconds !== null && renderTile("Catches up in", formatDuration(catch_up_seconds), "at the latest rates"),
    retention_headroom_seconds !== null &&
      renderTile("Data loss in", formatDuration(retention_headroom_seconds), "as retention deletes unread records", {
        tone: retention_headroom_seconds < 3600 && "bad",
      }),
    unmeasured_partitions > 0 &&
      renderTile("Unmeasured", formatNumber(unmeasured_partitions), "partitions; each says why below", warn),
    uncommitted_partitions > 0 &&
      renderTile("Never committed", formatNumber(uncommitted_partitions), "partitions", warn),
    ahead_of_log ? renderTile("Ahead of the log", formatNumber(ahead_of_log), "offsets past the end", warn) : null,
    totals.expired > 0 && renderTile("Expired unread", formatNumber(totals.expired), "offsets", { tone: "bad" }),
    totals.rewinds > 0 && renderTile("Rewinds", formatNumber(totals.rewinds), "since kfresh started", warn),
    totals.rebalances > 0 && renderTile("Rebalances", formatNumber(totals.rebalances), "since kfresh started"),
    subscription.status !== "unknown" &&
      renderTile("Committed", formatNumber(totals.records), "offsets since kfresh started"),
    renderScaling(group),
    subscription.slo && renderSlo(subscription.slo),
  );
}

/** @param {NonNullable<GroupTopic["end_to_end"]>} endToEnd */
function renderEndToEndTile({ seconds, at_least_seconds, objective_seconds: objective, path }) {
  const note =
    objective === null ? `over ${formatCount(path.length, "stage")}` : `objective ${formatDuration(objective)}`;
  const isExceeded = objective !== null && (seconds ?? at_least_seconds ?? 0) > objective;
  return (
    (path.length > 1 || objective !== null) &&
    renderTile("End to end", renderDuration(seconds, at_least_seconds), note, { tone: isExceeded && "bad" })
  );
}

/** @param {Group} group */
function renderScaling({ scaling: { desired_members, summary }, members }) {
  const isShort = desired_members !== null && members !== null && desired_members > members;
  return renderTile("Desired members", renderOptional(desired_members, formatNumber), summary, {
    tone: isShort && "warn",
    isWide: true,
  });
}

/** @param {NonNullable<GroupTopic["slo"]>} slo */
function renderSlo({ target, within_seconds: within, exceeded_seconds: exceeded, unknown_seconds: unknown }) {
  const ratio = within + exceeded > 0 ? within / (within + exceeded) : null;
  const scale = 100 / (within + exceeded + unknown || 1);
  /** @type {[string, number, number][]} */
  const segments = [
    ["good", 0, within],
    ["bad", within, exceeded],
    ["plain", within + exceeded, unknown],
  ];
  const bar = createSvgElement(
    "svg",
    { ...VIEW_BOX, class: "meter", "aria-hidden": "true" },
    segments.map(([tone, start, seconds]) =>
      createSvgElement("rect", { class: tone, x: start * scale, width: seconds * scale, height: 100 }),
    ),
  );
  const [withinText, exceededText, unknownText] = [within, exceeded, unknown].map(formatDuration);
  return renderTile(
    "Time within the objective",
    [renderOptional(ratio, formatPercent), renderNote(`target ${formatPercent(target)} over 30 days`)],
    [bar, `Since kfresh started: ${withinText} within, ${exceededText} exceeded, ${unknownText} unknown.`],
    { tone: ratio !== null && ratio < target && "bad", isWide: true },
  );
}

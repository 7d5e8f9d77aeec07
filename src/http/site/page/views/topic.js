// The topic view: skew, hot keys, ordering audit and consumer groups.

import { fetchApi } from "../client.js";
import {
  listPolicyFacts,
  renderBadge,
  renderFacts,
  renderFields,
  renderGroupLink,
  renderHeading,
  renderNotChecked,
  renderNote,
  renderOptional,
  renderSection,
  renderTile,
} from "../components/parts.js";
import { renderProblems } from "../components/problems.js";
import { renderByteChart, renderRateChart } from "../components/skew.js";
import { renderEmpty, renderEmptyList, renderOverflowLink, renderPage, renderTable } from "../components/table.js";
import { h } from "../dom.js";
import {
  formatCount,
  formatDuration,
  formatLabel,
  formatNumber,
  formatPercent,
  formatRate,
  formatTime,
} from "../format.js";
import { buildViewUrl } from "../route.js";
import { loadRecentFindings } from "./findings.js";
import { renderGroupTable } from "./groups.js";
import { NO_RATE, NOT_VISIBLE } from "./topics.js";

/** @import { Ordering, Topic } from "../api.js" */
/** @typedef {Ordering["event_types"][string]} CheckedCounts */
/** @import { View } from "../view.js" */

const MAX_ROWS = 12;
const NOT_CURRENT = "The audit has no current result for the topic.";

/** @type {View} */
export const topicView = {
  tab: "topics",
  search: "Search its groups",
  async load({ name = "", q, offset }) {
    const [topic, groups, renderFindings] = await Promise.all([
      fetchApi("topics/{name}", { offset, limit: MAX_ROWS }, name),
      fetchApi("groups", { topic: name, q, limit: MAX_ROWS, trend: true }),
      loadRecentFindings({ topic: name }),
    ]);
    const unfiltered = { topic: name, owner: null, status: null, late: null };
    // A resize has a section of its own.
    const listed = topic.problems.filter(({ kind }) => kind !== "resize");
    const problems = { items: listed.slice(0, MAX_ROWS), total: listed.length };
    return (cluster) => {
      const heading = [
        renderHeading(topic.name, topic.partition_count === null && renderBadge("Not seen", "plain")),
        renderFacts(...listPolicyFacts(topic.policy), !topic.ordering && ["Ordering ", renderNotChecked()]),
      ];
      const consumers = renderSection(
        "Consumer groups",
        groups.total
          ? renderGroupTable(groups.items, { isSortable: false, isFiltered: true })
          : renderEmptyList(groups, "group", [q], "kfresh sees no group that reads it."),
        renderOverflowLink(groups, buildViewUrl("groups", { ...unfiltered, q })),
      );
      if (q) return [heading, consumers];
      return [
        heading,
        renderStatTiles(topic),
        topic.rate !== null && h("div.charts.tall", {}, renderRateChart(topic), renderByteChart(topic)),
        problems.total > 0 &&
          renderSection(
            "Problems",
            renderProblems(problems.items, cluster.name),
            renderOverflowLink(problems, buildViewUrl("problems", unfiltered)),
          ),
        topic.resize && renderSection("Resize", renderResize(topic.resize)),
        topic.hot_keys.length > 0 && renderSection("Busiest keys", renderHotKeyTable(topic)),
        topic.ordering && renderSection("Ordering", renderOrdering(topic.ordering)),
        consumers,
        renderFindings(cluster),
        renderSection(
          "Partitions",
          renderPage(topic.partitions, () => renderPartitionTable(topic), renderEmpty(NOT_VISIBLE)),
        ),
      ];
    };
  },
};

/** @param {Topic} topic */
function renderStatTiles(topic) {
  const sample = topic.sampled_records
    ? `from ${formatCount(topic.sampled_records, "sampled record")}`
    : (topic.sample_problem ?? "no sample yet");
  const {
    producer_delay_seconds: delay,
    silence_seconds: silence,
    silence_objective_seconds: limit,
    partition_count: partitions,
  } = topic;
  const partitioners = topic.partitioners.map(({ partitioner }) => partitioner).join(" + ") || null;
  return h(
    "div.tiles",
    {},
    renderTile(
      "Records",
      renderOptional(topic.rate, formatRate, NO_RATE),
      partitions === null ? "the topic is not seen" : `over ${formatCount(partitions, "partition")}`,
    ),
    renderTile(
      "Distinct keys",
      renderOptional(topic.distinct_keys, (keys) => `~${formatNumber(keys)}`),
      sample,
    ),
    renderTile(
      "Without a key",
      renderOptional(topic.null_key_ratio, formatPercent),
      topic.sampled_records ? "null or blank" : sample,
    ),
    renderTile(
      "Partitioner",
      renderOptional(partitioners, String),
      partitioners ? "from where keys lie" : "the sample does not tell",
    ),
    delay ? renderTile("Producer delay", formatDuration(delay), "from timestamp to arrival") : null,
    silence !== null &&
      renderTile("Silent for", formatDuration(silence), limit !== null && `limit ${formatDuration(limit)}`, {
        tone: topic.silent && "bad",
      }),
  );
}

/** @param {NonNullable<Topic["resize"]>} resize */
function renderResize({ from, to, at, moved_share, unread, risk, remedy }) {
  return renderFields({
    Partitions: `From ${from} to ${to}, ${at === null ? "before kfresh started" : `at ${formatTime(at)}`}`,
    "Keys that move": moved_share > 0 && `About ${formatPercent(moved_share)}`,
    Risk: risk,
    "Groups at risk":
      unread.length > 0 &&
      unread.map(([group, count]) =>
        h("p", {}, renderGroupLink(group), `, ${formatCount(count, "offset")} from before`),
      ),
    "What to do": remedy,
  });
}

/** @param {Topic} topic */
function renderHotKeyTable(topic) {
  return renderTable(topic.hot_keys, ({ hash }) => hash, [
    { name: "Key hash", kind: "name", cell: ({ hash }) => h("code", {}, hash) },
    {
      name: "Share of the topic",
      kind: "number",
      cell: ({ share, error }) => [h("b", {}, formatPercent(share)), renderNote(`± ${formatPercent(error)}`)],
    },
    {
      name: "A record with this key",
      kind: "wide",
      cell: ({ partition, offset }) => `Partition ${partition}, offset ${offset}`,
    },
  ]);
}

/** @param {Ordering} audit */
function renderOrdering({ coverage, lag_seconds, split_keys, undecodable, event_types }) {
  /** @type {(keyof CheckedCounts)[]} */
  const counters = [
    "gaps",
    "out_of_order",
    "duplicates",
    "invalid_transitions",
    "null_keys",
    "blank_keys",
    "key_mismatches",
  ];
  const renderCounter = (/** @type {number | null} */ count) =>
    count === null ? renderNotChecked() : count ? renderBadge(formatNumber(count), "bad") : "0";
  const rows = Object.entries(event_types);
  return [
    renderFacts(
      ["Coverage ", renderOptional(coverage, formatPercent, NOT_CURRENT)],
      ["Audit behind by ", renderOptional(lag_seconds, formatDuration, NOT_CURRENT)],
      split_keys === null ? ["Split keys ", renderNotChecked()] : formatCount(split_keys, "split key"),
      ...Object.entries(undecodable).map(
        ([reason, count]) => count > 0 && `${formatNumber(count)} undecodable (${reason})`,
      ),
    ),
    rows.length
      ? renderTable(rows, ([type]) => type, [
          { name: "Event type", kind: "name", cell: ([type]) => type },
          { name: "Events", kind: "number", cell: ([, counts]) => formatNumber(counts.events) },
          ...counters.map((counter) => ({
            name: formatLabel(counter),
            kind: /** @type {const} */ ("number"),
            cell: (/** @type {[string, CheckedCounts]} */ [, counts]) => renderCounter(counts[counter]),
          })),
        ])
      : renderEmpty("No records have been read yet."),
  ];
}

/** @param {Topic} topic */
function renderPartitionTable(topic) {
  return renderTable(topic.partitions.items, ({ partition }) => String(partition), [
    {
      name: "Partition",
      kind: "name",
      cell: ({ partition, hot }) => [
        h("b", {}, partition),
        hot && renderBadge(hot === "unknown" ? "Hot" : `Hot: ${formatLabel(hot).toLowerCase()}`, "bad"),
      ],
    },
    { name: "Records", kind: "number", cell: (row) => renderOptional(row.rate, formatRate, NO_RATE) },
    {
      name: "Share",
      kind: "number",
      cell: ({ share }) => (topic.rate === 0 ? "idle" : renderOptional(share, formatPercent, NO_RATE)),
    },
    topic.byte_shares.some((share) => share !== null) && {
      name: "Share of bytes",
      kind: "number",
      cell: ({ byte_share }) => renderOptional(byte_share, formatPercent, "No record has been sampled."),
    },
    {
      name: "End offset",
      kind: "number",
      cell: ({ end }) => renderOptional(end, String, "Its leader did not answer."),
    },
    { name: "Leader", kind: "number", cell: ({ leader }) => leader ?? renderBadge("None", "bad") },
    {
      name: "In sync",
      kind: "number",
      cell: ({ in_sync, replicas }) =>
        in_sync < replicas ? renderBadge(`${in_sync} of ${replicas}`, "warn") : `${in_sync} of ${replicas}`,
    },
  ]);
}

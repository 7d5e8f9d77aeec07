// The topic list: topics with problems first, then by descending rate.

import { fetchApi } from "../client.js";
import { renderBadge, renderListHeading, renderNote, renderOptional, renderTopicLink } from "../components/parts.js";
import { formatProblemLabel, getSeverityClass } from "../components/problems.js";
import { PAGE_SIZE, renderEmptyList, renderPage, renderTable } from "../components/table.js";
import { h } from "../dom.js";
import { formatNumber, formatPercent, formatRate } from "../format.js";

/** @import { TopicSummary } from "../api.js" */
/** @import { View } from "../view.js" */

export const NO_RATE = "A rate needs two polls of every partition.";
export const NOT_VISIBLE = "The topic does not exist, or kfresh cannot see it.";
const NO_TOPICS =
  "kfresh sees no topics. Kafka hides those that a principal may not describe; kfresh check shows the ACLs.";

/** @type {View} */
export const topicsView = {
  tab: "topics",
  search: "Search topics and owners",
  filters: ["owner", "status"],
  sorts: { worst: "Problems", name: "Name" },
  async load({ q, owner, status, late, sort, offset }) {
    const page = await fetchApi("topics", { q, owner, status, late, sort, offset, limit: PAGE_SIZE });
    return () => [
      renderListHeading("Topics", page),
      renderPage(page, renderTopicTable, renderEmptyList(page, "topic", [q, owner, status, late], NO_TOPICS)),
    ];
  },
};

/** @param {TopicSummary[]} topics */
function renderTopicTable(topics) {
  return renderTable(topics, (topic) => topic.name, [
    {
      name: "Topic",
      kind: "name",
      sort: "name",
      cell: ({ name, owner }) => [renderTopicLink(name), renderNote(owner)],
    },
    {
      name: "Partitions",
      kind: "number",
      cell: (topic) => renderOptional(topic.partition_count, formatNumber, NOT_VISIBLE),
    },
    { name: "Records", kind: "number", cell: (topic) => renderOptional(topic.rate, formatRate, NO_RATE) },
    { name: "Busiest partition", kind: "number", cell: renderBusiestPartition },
    {
      name: "Without a key",
      kind: "number",
      cell: (topic) => renderOptional(topic.null_key_ratio, formatPercent, "No keys have been sampled."),
    },
    { name: "Problems", kind: "wide", sort: "worst", cell: renderProblemBadges },
  ]);
}

/** @param {TopicSummary} topic */
function renderBusiestPartition({ rate, busiest_share, partition_count }) {
  if (rate === 0) return "idle";
  const even = renderNote(`even is ${formatPercent(1 / (partition_count ?? 1))}`);
  return renderOptional(busiest_share, (share) => [formatPercent(share), even], NO_RATE);
}

/** @param {TopicSummary} topic */
function renderProblemBadges({ problems, problem_count, partition_count }) {
  const badges = [...Map.groupBy(problems, formatProblemLabel)].map(([label, equal]) =>
    renderBadge(equal.length > 1 ? `${label} ×${equal.length}` : label, getSeverityClass(equal[0]?.severity ?? "info")),
  );
  if (partition_count === null) badges.unshift(renderBadge("Not seen", "plain"));
  if (problem_count > problems.length)
    badges.push(renderBadge(`${formatNumber(problem_count - problems.length)} more`, "plain"));
  return badges.length > 0 && h("div.pills", {}, badges);
}

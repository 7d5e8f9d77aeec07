// A group's partitions, and the open transactions that block them.

import { h } from "../dom.js";
import { formatDuration, formatNumber, formatRate, formatTime } from "../format.js";
import { renderSparkline } from "./charts.js";
import { getStatusClass, renderNote, renderOptional, renderSection, renderStatusBadge } from "./parts.js";
import { renderTable } from "./table.js";

/** @import { Age, Group } from "../api.js" */
/** @typedef {Group["partitions"]["items"][number]} GroupPartition */

const NO_PRODUCER_ID = "It appears a poll later, and needs the Read ACL on the topic.";
const NO_TRANSACTIONAL_ID = "It appears a poll later, and needs the Describe ACL on the transactional id.";

/** @param {Group} group */
export function renderTransactions({ partitions }) {
  const rows = partitions.items.flatMap(({ topic, partition, transaction }) =>
    transaction ? { topic, partition, ...transaction } : [],
  );
  return (
    rows.length > 0 &&
    renderSection(
      "Open transactions",
      renderTable(rows, ({ topic, partition }) => `${topic} ${partition}`, [
        { name: "Partition", kind: "name", cell: ({ topic, partition }) => [h("b", {}, partition), renderNote(topic)] },
        { name: "First offset", kind: "number", cell: (row) => row.first_offset },
        { name: "Producer id", kind: "number", cell: (row) => renderOptional(row.producer_id, String, NO_PRODUCER_ID) },
        { name: "Began", cell: (row) => renderOptional(row.started_at, formatTime, NO_TRANSACTIONAL_ID) },
        {
          name: "Transactional id",
          kind: "wide",
          cell: (row) => renderOptional(row.transactional_id, String, NO_TRANSACTIONAL_ID),
        },
      ]),
    )
  );
}

/** @param {Group} group */
export function renderPartitionTable(group) {
  const objectives = new Map(
    group.topics.map((subscription) => [subscription.topic, subscription.freshness_objective_seconds]),
  );
  return renderTable(group.partitions.items, ({ topic, partition }) => `${topic} ${partition}`, [
    {
      name: "Partition",
      kind: "name",
      cell: (partition) => [h("b", {}, partition.partition), group.topic_count > 1 && renderNote(partition.topic)],
    },
    { name: "Status", cell: (partition) => [renderStatusBadge(partition), renderNote(formatProgress(partition))] },
    {
      name: "Staleness",
      kind: "number",
      cell: ({ age, how }) =>
        renderOptional(
          age,
          (age) => [
            h("b", {}, age.method === "lower_bound" && "≥ ", formatDuration(age.seconds)),
            renderNote(formatBounds(age)),
          ],
          how,
        ),
    },
    {
      name: "Trend",
      kind: "trend",
      cell: (partition) => renderSparkline(partition.trend, objectives.get(partition.topic), getStatusClass(partition)),
    },
    { name: "Lag", kind: "number", cell: ({ lag, how }) => renderOptional(lag, formatNumber, how) },
    {
      name: group.type === "share" ? "Start offset" : "Commit",
      kind: "number",
      cell: ({ commit, share_start_offset, end, reason, how }) => [
        reason === "uncommitted" ? "none" : renderOptional(share_start_offset ?? commit, String, how),
        renderNote("end ", renderOptional(end, String, how)),
      ],
    },
    { name: "Member", cell: renderMember },
    {
      name: "How it was measured",
      kind: "wide",
      cell: ({ how }) => renderNote(how),
    },
  ]);
}

/** @param {GroupPartition} partition */
function formatProgress(partition) {
  const { standing_seconds, produce_rate, consume_rate } = partition;
  if (getStatusClass(partition) === "bad" && standing_seconds)
    return `no commit for ${formatDuration(standing_seconds)}`;
  if (partition.queued) return "queued behind another partition";
  return (
    produce_rate !== null && consume_rate !== null && `in ${formatRate(produce_rate)}, out ${formatRate(consume_rate)}`
  );
}

/** @param {Age} age */
function formatBounds({ at_least, at_most }) {
  if (at_most === null) return `at least ${formatDuration(at_least)}`;
  return (
    formatDuration(at_least) !== formatDuration(at_most) && `${formatDuration(at_least)} to ${formatDuration(at_most)}`
  );
}

/** @param {GroupPartition} partition */
function renderMember({ member, assigned }) {
  if (member) return [member.host, renderNote(member.client_id)];
  return renderOptional(
    assigned,
    (isAssigned) => (isAssigned ? "several" : "none"),
    "The group could not be described, or is rebalancing.",
  );
}

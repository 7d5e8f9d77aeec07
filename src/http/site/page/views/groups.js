// The group list. Each row shows the values of the group's worst topic.

import { fetchApi } from "../client.js";
import { renderSparkline } from "../components/charts.js";
import {
  getStatusClass,
  renderGroupLink,
  renderLag,
  renderListHeading,
  renderNotChecked,
  renderNote,
  renderOptional,
  renderStaleness,
  renderStatusBadge,
  renderTile,
  renderTopicLink,
} from "../components/parts.js";
import { PAGE_SIZE, renderEmptyList, renderPage, renderTable } from "../components/table.js";
import { h } from "../dom.js";
import { formatCause, formatCount, formatDuration, formatNumber } from "../format.js";
import { buildViewUrl } from "../route.js";

/** @import { Cluster, GroupSummary } from "../api.js" */
/** @import { View } from "../view.js" */

const NO_GROUPS =
  "kfresh sees no groups. Kafka hides those that a principal may not describe; kfresh check shows the ACLs.";
/** The API's `sort` for each of the page's, where they differ. */
const API_SORTS = new Map([
  ["seconds", "worst_seconds"],
  ["lag", "worst_lag"],
]);

/** @type {View} */
export const groupsView = {
  tab: "groups",
  search: "Search groups, topics, owners",
  filters: ["owner", "status"],
  sorts: { worst: "Status", seconds: "Staleness", lag: "Lag", name: "Name" },
  async load({ q, late, status, owner, topic, sort, offset }) {
    const filters = { q, late, status, owner, topic };
    const order = API_SORTS.get(sort ?? "") ?? sort;
    const page = await fetchApi("groups", { ...filters, sort: order, offset, limit: PAGE_SIZE, trend: true });
    return (cluster) => [
      !owner && !topic && renderSummaryTiles(cluster),
      renderListHeading("Consumer groups", page, { topic }),
      renderPage(
        page,
        (groups) => renderGroupTable(groups, { isSortable: true, isFiltered: Boolean(owner ?? topic) }),
        renderEmptyList(page, "group", Object.values(filters), NO_GROUPS),
      ),
    ];
  },
};

/** @param {Cluster} cluster */
function renderSummaryTiles({ counts, up }) {
  const { groups, late_groups, unknown_groups, hot_partitions, topics, open_gaps, violations } = counts;
  const gapNote = open_gaps === null ? "no topic's sequence is audited" : "in event sequences";
  /** @type {[string, number | null, string, string, string, object?][]} */
  const tiles = [
    ["Late groups", late_groups, `of ${formatCount(groups, "group")}`, "bad", "groups", { late: true }],
    ["Unknown groups", unknown_groups, "cannot be measured", "warn", "groups", { status: "unknown" }],
    [
      "Hot partitions",
      hot_partitions,
      `among ${formatCount(topics, "topic")}`,
      "warn",
      "problems",
      { q: "hot_partition" },
    ],
    ["Open gaps", open_gaps, gapNote, "bad", "findings", { state: "open" }],
    ["Policy violations", violations, "unresolved", "warn", "violations"],
  ];
  return h(
    "div.tiles",
    {},
    tiles.map(([name, count, note, tone, view, filters]) => {
      if (!up) return renderTile(name, renderOptional(null, formatNumber), "no reading of the cluster");
      const href = buildViewUrl(view, { status: null, late: null, ...filters });
      const value = count === null ? renderNotChecked() : formatNumber(count);
      return renderTile(name, value, note, { href, tone: Boolean(count) && tone });
    }),
  );
}

/**
 * @param {GroupSummary[]} groups
 * @param {{ isSortable: boolean, isFiltered: boolean }} options `isFiltered` if a filter excludes some of a group's
 *   topics, so that its link must name the row's topic.
 */
export function renderGroupTable(groups, { isSortable, isFiltered }) {
  return renderTable(groups, (group) => group.id, [
    {
      name: "Group",
      kind: "name",
      sort: isSortable && "name",
      cell: ({ id, type, worst_topic, topic_count, owner }) => [
        renderGroupLink(id, isFiltered ? worst_topic : null),
        renderNote(
          worst_topic ? renderTopicLink(worst_topic) : "no topic",
          topic_count > 1 && `, worst of ${formatNumber(topic_count)}`,
          ` · ${owner}`,
          (type === "share" || type === "streams") && ` · ${type} group`,
        ),
      ],
    },
    { name: "Status", sort: isSortable && "worst", cell: renderStatusBadge },
    {
      name: "Staleness",
      kind: "number",
      sort: isSortable && "seconds",
      cell: ({ worst, summary }) => [
        h("b", {}, renderStaleness(worst, summary)),
        worst && renderNote(`objective ${formatDuration(worst.freshness_objective_seconds)}`),
      ],
    },
    {
      name: "Trend",
      kind: "trend",
      cell: (group) => renderSparkline(group.trend, group.worst?.freshness_objective_seconds, getStatusClass(group)),
    },
    {
      name: "Lag",
      kind: "number",
      sort: isSortable && "lag",
      cell: ({ worst, summary }) => [
        renderLag(worst, summary),
        worst?.max_lag != null && renderNote(`max ${formatNumber(worst.max_lag)}`),
      ],
    },
    {
      name: "Why",
      kind: "wide",
      cell: ({ cause, provisional_cause, summary }) => {
        const likeliest = cause ?? provisional_cause;
        return [
          likeliest && h("b", {}, formatCause(likeliest, provisional_cause !== null)),
          summary && renderNote(summary),
        ];
      },
    },
  ]);
}

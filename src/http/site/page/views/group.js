// The group view: its diagnosis, measurements, pipeline, history and partitions.

import { fetchApi } from "../client.js";
import { renderSparkline } from "../components/charts.js";
import { renderHistory } from "../components/history.js";
import { renderMeasurements } from "../components/measurements.js";
import { renderPartitionTable, renderTransactions } from "../components/partitions.js";
import {
  getStatusClass,
  listPolicyFacts,
  renderFacts,
  renderHeading,
  renderLag,
  renderNote,
  renderSection,
  renderStaleness,
  renderStatusBadge,
  renderTopicLink,
} from "../components/parts.js";
import { renderPipeline } from "../components/pipeline.js";
import {
  PAGE_SIZE,
  renderEmpty,
  renderEmptyList,
  renderOverflowLink,
  renderPage,
  renderTable,
} from "../components/table.js";
import { h } from "../dom.js";
import { formatCause, formatDuration, formatLabel, formatNumber } from "../format.js";
import { buildCurrentViewUrl, buildViewUrl } from "../route.js";
import { loadRecentFindings } from "./findings.js";

/** @import { Group, GroupTopic } from "../api.js" */
/** @import { View } from "../view.js" */

const MAX_PIPELINES = 3;

/** @type {View} */
export const groupView = {
  tab: "groups",
  search: "Search its partitions by topic, host, status",
  async load({ id = "", topic, q, offset }) {
    const [group, history, pipelines, renderFindings] = await Promise.all([
      fetchApi("group", { id, topic, q, offset, limit: PAGE_SIZE, trend: true }),
      fetchApi("history", { group: id, topic }),
      fetchApi("pipelines", { group: id, topic, limit: MAX_PIPELINES }),
      loadRecentFindings({ group: id, topic }),
    ]);
    const [worst] = group.topics;
    const hasMultipleTopics = group.topic_count > 1;
    const pipelinesUrl = buildViewUrl("pipelines", { group: id, owner: null, status: null, late: null });
    const noPartitions = group.status === "unknown" ? "Its partitions are unknown." : "It has no commit or assignment.";
    return (cluster) => {
      const heading = [
        renderHeading(group.id, renderStatusBadge(group)),
        renderFacts(
          worst?.topic && [hasMultipleTopics ? "Worst on " : "Reads ", renderTopicLink(worst.topic)],
          topic && h("a", { href: buildCurrentViewUrl({ topic: null }) }, "All its topics"),
          group.type && `${formatLabel(group.type)} group`,
          ...(worst ? listPolicyFacts(worst.policy) : []),
        ),
      ];
      const partitions = renderSection(
        "Partitions",
        renderPage(
          group.partitions,
          () => renderPartitionTable(group),
          renderEmptyList(group, "partition", [q], noPartitions),
        ),
      );
      if (q) return [heading, partitions];
      return [
        heading,
        (worst && renderDiagnosis(worst)) || (group.summary && renderEmpty(group.summary)),
        worst && worst.status !== "missing" && renderMeasurements(group, worst),
        renderTransactions(group),
        hasMultipleTopics && renderSection("Topics", renderTopicTable(group)),
        pipelines.total > 0 &&
          renderSection(
            "Pipeline",
            pipelines.items.map((pipeline) => renderPipeline(pipeline, id)),
            renderOverflowLink(pipelines, pipelinesUrl),
          ),
        renderHistory(history, group, cluster),
        partitions,
        renderFindings(cluster),
      ];
    };
  },
};

/** @param {GroupTopic} subscription */
function renderDiagnosis(subscription) {
  const diagnosis = subscription.diagnosis ?? subscription.early_diagnosis;
  return (
    diagnosis &&
    h(
      `article.card.diagnosis.${getStatusClass(subscription)}`,
      {},
      h("h2", {}, h("span", {}, formatCause(diagnosis.cause, diagnosis.provisional)), diagnosis.summary),
      h(
        "div",
        {},
        h("h3", {}, "Evidence"),
        h(
          "ul",
          {},
          diagnosis.evidence.map((fact) => h("li", {}, fact)),
        ),
      ),
      h("div", {}, h("h3", {}, "What to do"), h("p", {}, diagnosis.remedy)),
    )
  );
}

/** @param {Group} group */
function renderTopicTable({ topics, topic_count }) {
  return [
    renderTable(topics, (subscription) => subscription.topic ?? "", [
      {
        name: "Topic",
        kind: "name",
        cell: ({ topic, policy }) => [
          h("a", { href: buildCurrentViewUrl({ topic }) }, topic),
          renderNote(policy.owner),
        ],
      },
      { name: "Status", cell: renderStatusBadge },
      {
        name: "Staleness",
        kind: "number",
        cell: (subscription) => [
          h("b", {}, renderStaleness(subscription)),
          renderNote(`objective ${formatDuration(subscription.freshness_objective_seconds)}`),
        ],
      },
      {
        name: "Trend",
        kind: "trend",
        cell: (subscription) =>
          renderSparkline(subscription.trend, subscription.freshness_objective_seconds, getStatusClass(subscription)),
      },
      { name: "Lag", kind: "number", cell: (subscription) => renderLag(subscription) },
      {
        name: "Why",
        kind: "wide",
        cell: ({ diagnosis }) =>
          diagnosis && [h("b", {}, formatCause(diagnosis.cause, diagnosis.provisional)), renderNote(diagnosis.summary)],
      },
    ]),
    topic_count > topics.length && h("p.pager", {}, `The worst ${topics.length} of ${formatNumber(topic_count)}.`),
  ];
}

// The list of policy violations, and the view of one.

import { fetchApi, ignoreNotFound } from "../client.js";
import {
  renderBadge,
  renderFields,
  renderGroupLink,
  renderHeading,
  renderListHeading,
  renderNote,
  renderTopicLink,
} from "../components/parts.js";
import { getSeverityClass } from "../components/problems.js";
import { PAGE_SIZE, renderEmpty, renderEmptyList, renderPage, renderTable } from "../components/table.js";
import { h } from "../dom.js";
import { formatLabel } from "../format.js";
import { buildPermalink } from "../route.js";

/** @import { Violation } from "../api.js" */
/** @import { View } from "../view.js" */

/** @type {View} */
export const violationsView = {
  tab: "violations",
  search: "Search rules, topics, groups",
  filters: ["owner"],
  async load({ q, owner, topic, group, offset }) {
    const page = await fetchApi("violations", { q, owner, topic, group, offset, limit: PAGE_SIZE });
    return (cluster) => [
      renderListHeading("Policy violations", page, { group, topic }),
      renderPage(
        page,
        (violations) => renderViolationTable(violations, cluster.name),
        renderEmptyList(page, "violation", [q, owner, topic, group], "kfresh sees no violation of the policy."),
      ),
    ];
  },
};

/** @type {View} */
export const violationView = {
  tab: "violations",
  async load(parameters) {
    const violation = await fetchApi("violations/{id}", {}, parameters.id).catch(ignoreNotFound);
    const { rule, topic, group } = violation ?? parameters;
    const badge = violation && renderBadge(formatLabel(violation.severity), getSeverityClass(violation.severity));
    return () => [
      renderHeading(formatLabel(rule ?? "violation"), badge),
      !violation && renderEmpty("kfresh no longer sees this violation.", rule && " These values are from the link."),
      rule &&
        renderFields({
          Violation: violation?.detail,
          "What to do": violation?.remedy,
          Rule: h("code", {}, rule),
          Topic: topic && renderTopicLink(topic),
          Group: group != null && renderGroupLink(group),
          Owner: violation?.owner,
        }),
    ];
  },
};

/**
 * @param {Violation[]} violations
 * @param {string} cluster
 */
function renderViolationTable(violations, cluster) {
  return renderTable(violations, ({ id }) => id, [
    {
      name: "Rule",
      kind: "name",
      cell: ({ id, rule, topic, group, owner }) => [
        h("a", { href: buildPermalink("violation", cluster, { id, rule, topic, group }) }, formatLabel(rule)),
        renderNote(owner),
      ],
    },
    { name: "Severity", cell: ({ severity }) => renderBadge(formatLabel(severity), getSeverityClass(severity)) },
    {
      name: "Where",
      cell: ({ topic, group }) => [renderTopicLink(topic), group !== null && renderNote(renderGroupLink(group))],
    },
    {
      name: "Violation and remedy",
      kind: "wide",
      cell: ({ detail, remedy }) => [detail, renderNote(remedy)],
    },
  ]);
}

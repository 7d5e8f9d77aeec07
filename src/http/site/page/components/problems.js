// Problems with their remedies. Each card has a problem and those that it explains.

import { h } from "../dom.js";
import { formatCause, formatLabel } from "../format.js";
import { buildPermalink, buildViewUrl } from "../route.js";
import { renderBadge, renderFacts, renderGroupLink, renderOwner, renderTopicLink } from "./parts.js";

/** @import { Problem } from "../api.js" */

const CLASS_BY_SEVERITY = { critical: "bad", warning: "warn", info: "plain" };

/** @param {Problem["severity"]} severity */
export function getSeverityClass(severity) {
  return CLASS_BY_SEVERITY[severity];
}

/** @param {Problem} problem */
export function formatProblemLabel({ kind, cause, status }) {
  if (kind === "late_group") return cause ? formatCause(cause) : formatLabel(status ?? kind);
  if (kind === "unknown_group") return "Unknown";
  if (kind === "hot_partition" && cause) return `Hot partition: ${formatCause(cause).toLowerCase()}`;
  return kind === "violation" ? "Policy violation" : formatLabel(kind);
}

/**
 * @param {Problem[]} problems In the API's order, in which each follows the one that explains it.
 * @param {string} cluster
 */
export function renderProblems(problems, cluster) {
  /** @type {Map<string | null, Problem[]>} */
  const cardsById = new Map();
  for (const problem of problems) {
    const card = cardsById.get(problem.explained_by) ?? [];
    card.push(problem);
    cardsById.set(problem.id, card);
  }
  const cards = [...new Set(cardsById.values())].map((card) =>
    h(
      `article.card.problem.${getSeverityClass(card[0]?.severity ?? "info")}`,
      { "data-key": card[0]?.id },
      card.map((problem, index) => {
        const isRepeated = card.slice(0, index).some(({ remedy }) => remedy === problem.remedy);
        return renderProblem(problem, cluster, !isRepeated);
      }),
    ),
  );
  return h("div.problems", {}, cards);
}

/**
 * @param {Problem} problem
 * @param {string} cluster
 * @param {boolean} showsRemedy
 */
function renderProblem(problem, cluster, showsRemedy) {
  const { id, kind, severity, owner, group, topic, status, cause, summary, remedy, explained_by } = problem;
  const subject = group !== null ? renderGroupLink(group, topic) : topic !== null ? renderTopicLink(topic) : cluster;
  const gapsUrl = buildViewUrl("findings", { topic, state: "open", owner: null });
  return h(
    "div",
    { "data-key": id, "data-row": "" },
    h(
      "div",
      {},
      h("h2", {}, subject, renderBadge(formatProblemLabel(problem), getSeverityClass(severity))),
      h("p", {}, summary),
      renderFacts(
        formatLabel(severity),
        kind === "late_group" && status !== "ok" && status !== cause && status && formatLabel(status),
        group !== null && topic !== null && renderTopicLink(topic),
        owner !== null && renderOwner(owner),
        explained_by !== null && "Explained above",
        kind === "violation" &&
          h("a", { href: buildPermalink("violation", cluster, { id, rule: cause, topic, group }) }, "Link"),
        kind === "open_gaps" && h("a", { href: gapsUrl }, "List the gaps"),
      ),
    ),
    h("div.remedy", {}, h("h3", {}, "What to do"), h("p", {}, showsRemedy ? remedy : "As above.")),
  );
}

// Recent findings and events, newest first, and the view of one.

import { fetchApi, ignoreNotFound } from "../client.js";
import {
  renderBadge,
  renderChoices,
  renderFields,
  renderGroupLink,
  renderHeading,
  renderListHeading,
  renderNote,
  renderSection,
  renderTime,
  renderTopicLink,
} from "../components/parts.js";
import {
  PAGE_SIZE,
  renderEmpty,
  renderEmptyList,
  renderOverflowLink,
  renderPage,
  renderTable,
} from "../components/table.js";
import { h } from "../dom.js";
import { formatLabel, formatNumber } from "../format.js";
import { buildPermalink, buildViewUrl, getCurrentRoute } from "../route.js";

/** @import { Cluster, Finding, Findings } from "../api.js" */
/** @import { Child, View } from "../view.js" */

/** @type {Record<string, string>} */
const CLASS_BY_KIND = {
  gap_closed: "good",
  resize: "warn",
  rewind: "warn",
  duplicate: "warn",
  shared_diversion: "warn",
};
const CLASS_BY_STATE = { open: "bad", closed: "good", expired: "plain" };

/** @type {View} */
export const findingsView = {
  tab: "findings",
  search: "Search topics, groups, key hashes",
  filters: ["owner", "state"],
  async load({ q, kind, state, owner, topic, group, offset }) {
    const latest = !kind && !state && !q;
    const page = await fetchApi("findings", { q, kind, state, latest, owner, topic, group, offset, limit: PAGE_SIZE });
    // `totals` ignores `q` and `state`, so with those the counts are of the stored findings.
    const counts = q || state ? page.kinds : { ...page.kinds, ...page.totals };
    const choices = Object.entries(counts).map(
      ([kind, count]) =>
        /** @type {[string, Child]} */ ([kind, [formatLabel(kind), " ", h("b", {}, formatNumber(count))]]),
    );
    return (cluster) => [
      renderListHeading("Findings and events", null, { group, topic }),
      choices.length > 0 && renderChoices("kind", [[null, q || state ? "All" : "Latest of each"], ...choices]),
      renderStorageNote(page, kind, Boolean(q || state)),
      renderPage(
        page,
        (findings) => renderFindingTable(findings, cluster, latest),
        renderEmptyList(
          page,
          "finding",
          [q, kind, state, owner, topic, group],
          "Nothing has been found since kfresh started.",
        ),
      ),
    ];
  },
};

/** @type {View} */
export const findingView = {
  tab: "findings",
  async load(parameters) {
    const finding = await fetchApi("findings/{id}", {}, parameters.id).catch(ignoreNotFound);
    const { kind, at, topic, group, partition, offset, key, expected, seen } = finding
      ? selectLinkFields(finding)
      : parameters;
    const keyUrl = buildViewUrl("findings", { topic, q: key });
    return (cluster) => [
      renderHeading(formatLabel(kind ?? "finding"), finding?.state && renderKindBadge(finding)),
      !finding && renderEmpty("kfresh no longer stores this finding.", kind && " These values are from the link."),
      kind &&
        renderFields({
          Detail: finding?.detail,
          Time: isFinite(new Date(Number(at) * 1000).getTime()) && renderTime(Number(at), cluster.at),
          Topic: topic && renderTopicLink(topic),
          Group: group != null && renderGroupLink(group),
          Partition: partition,
          Offset: offset,
          [kind === "resize" ? "Partitions before" : "Expected version"]: expected,
          [kind === "resize" ? "Partitions after" : "Actual version"]: seen,
          "Event type": finding?.event_type,
          "Key hash": key && [h("code", {}, key), renderNote(h("a", { href: keyUrl }, "All findings of this key"))],
        }),
    ];
  },
};

/** @param {Finding} finding */
function selectLinkFields({ id, kind, at, topic, group, partition, offset, key_hash, expected_text, seen_text }) {
  return {
    id,
    kind,
    at: Math.floor(at),
    topic,
    group,
    partition,
    offset,
    key: key_hash,
    expected: expected_text,
    seen: seen_text,
  };
}

/**
 * States how many findings are stored, if that is not all of them.
 * @param {Findings} page
 * @param {string | undefined} kind
 * @param {boolean} isSearch
 */
function renderStorageNote({ kinds, totals }, kind, isSearch) {
  const sumCounts = (/** @type {Record<string, number>} */ counts) =>
    Object.entries(counts).reduce((sum, [name, count]) => sum + (name === (kind ?? name) ? count : 0), 0);
  const [stored, total] = [sumCounts(kinds), sumCounts(totals)];
  if (isSearch) return stored > 0 && h("p.capped", {}, "The counts are of the findings that kfresh still stores.");
  return (
    stored < total &&
    h(
      "p.capped",
      {},
      `${formatNumber(total)} occurred since kfresh started, of which ${formatNumber(stored)} are stored.`,
    )
  );
}

/**
 * Fetches the latest findings of a topic or group. The result renders them, or nothing if there are none.
 * @param {{ topic?: string, group?: string }} subject
 */
export async function loadRecentFindings(subject) {
  const page = await fetchApi("findings", { ...subject, latest: true, limit: PAGE_SIZE });
  return (/** @type {Cluster} */ cluster) =>
    page.total > 0 &&
    renderSection(
      "Findings and events",
      renderStorageNote(page, undefined, false),
      renderFindingTable(page.items, cluster, true),
      renderOverflowLink(page, buildViewUrl("findings", { ...subject, owner: null })),
    );
}

/** @param {Finding} finding */
function getSeriesKey({ kind, state, topic, group }) {
  return JSON.stringify([kind, state, topic, group]);
}

/** @param {Finding} finding */
function renderKindBadge({ kind, state }) {
  return state && kind === "sequence_gap"
    ? renderBadge(`${formatLabel(state)} gap`, CLASS_BY_STATE[state])
    : renderBadge(formatLabel(kind), CLASS_BY_KIND[kind] ?? "bad");
}

/**
 * @param {Finding[]} findings
 * @param {Cluster} cluster
 * @param {boolean} isLatest Whether each row stands for all findings of its kind, state, topic and group.
 */
function renderFindingTable(findings, cluster, isLatest) {
  return renderTable(findings, isLatest ? getSeriesKey : ({ id }) => id, [
    {
      name: "When",
      kind: "name",
      cell: (finding) =>
        renderTime(finding.at, cluster.at, buildPermalink("finding", cluster.name, selectLinkFields(finding))),
    },
    {
      name: "What",
      cell: (finding) => {
        const { kind, state, topic, group } = finding;
        const href = buildViewUrl("findings", {
          kind,
          state,
          topic,
          group,
          ...(getCurrentRoute().view !== "findings" && { owner: null }),
        });
        return [renderKindBadge(finding), isLatest && renderNote(h("a", { href }, "List all"))];
      },
    },
    {
      name: "Where",
      cell: ({ topic, group, partition, offset }) => [
        renderTopicLink(topic),
        renderNote(
          [partition !== null && `partition ${partition}`, offset !== null && `offset ${offset}`]
            .filter(Boolean)
            .join(", "),
        ),
        group !== null && renderNote(renderGroupLink(group)),
      ],
    },
    {
      name: "Key hash",
      cell: ({ key_hash, event_type }) => [key_hash && h("code", {}, key_hash), event_type && renderNote(event_type)],
    },
    {
      name: "Detail",
      kind: "wide",
      cell: ({ kind, expected_text, seen_text, detail }) => [
        expected_text !== null &&
          seen_text !== null &&
          kind !== "resize" &&
          `Expected ${expected_text}, saw ${seen_text}`,
        detail && renderNote(detail),
      ],
    },
  ]);
}

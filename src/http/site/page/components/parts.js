// UI components shared by the views.

import { h } from "../dom.js";
import { formatDuration, formatLabel, formatNumber, formatTime } from "../format.js";
import { buildCurrentViewUrl, buildViewUrl, getCurrentRoute } from "../route.js";

/** @import { AlertRouting } from "../api.js" */
/** @import { Child } from "../view.js" */

/**
 * Renders `value` with `show`, or "unknown" with `reason` as its tooltip if `value` is null.
 * @template T
 * @param {T | null | undefined} value
 * @param {(value: T) => Child} show
 * @param {string | null} [reason]
 */
export function renderOptional(value, show, reason) {
  return value == null ? h("span.unknown", { title: reason }, "unknown") : show(value);
}

export function renderNotChecked() {
  return h("span.unknown", {}, "not checked");
}

/**
 * @param {string} text
 * @param {string} tone A class: `good`, `warn`, `bad` or `plain`.
 */
export function renderBadge(text, tone) {
  return h(`span.pill.${tone}`, {}, text);
}

/** @typedef {{ status: string, late?: boolean, abandoned?: boolean }} StatusFields */

/** @param {StatusFields} subject */
export function getStatusClass({ status, late, abandoned }) {
  if (abandoned || status === "unknown") return "plain";
  if (["stalled", "stopped", "blocked", "missing", "unavailable"].includes(status)) return "bad";
  return late || status !== "ok" ? "warn" : "good";
}

/** @param {StatusFields} subject */
export function renderStatusBadge(subject) {
  const ok = subject.late ? "Late" : "OK";
  const status = subject.status === "ok" ? ok : formatLabel(subject.status);
  return renderBadge(subject.abandoned ? "Abandoned" : status, getStatusClass(subject));
}

/**
 * Renders `seconds`, or else the lower bound `atLeast`, or else "unknown".
 * @param {number | null} seconds
 * @param {number | null} [atLeast]
 */
export function renderDuration(seconds, atLeast = null) {
  return seconds === null && atLeast !== null
    ? `≥ ${formatDuration(atLeast)}`
    : renderOptional(seconds, formatDuration);
}

/**
 * @param {{ lag_seconds: number | null, unmeasured_partitions: number } | null} subject
 * @param {string | null} [reason]
 */
export function renderStaleness(subject, reason) {
  const prefix = subject?.unmeasured_partitions ? "≥ " : "";
  return renderOptional(subject?.lag_seconds, (seconds) => prefix + formatDuration(seconds), reason);
}

/**
 * @param {{ total_lag: number | null, unmeasured_partitions: number } | null} subject
 * @param {string | null} [reason]
 */
export function renderLag(subject, reason) {
  const prefix = subject?.unmeasured_partitions ? "≥ " : "";
  return renderOptional(subject?.total_lag, (lag) => prefix + formatNumber(lag), reason);
}

/**
 * @param {string} id
 * @param {string | null} [topic] The topic to limit the group's view to.
 */
export function renderGroupLink(id, topic) {
  return h("a", { href: buildViewUrl("group", { id, topic }) }, id.trim() ? id : JSON.stringify(id));
}

/** @param {string} name */
export function renderTopicLink(name) {
  return h("a", { href: buildViewUrl("topic", { name }) }, name);
}

/** @param {string} owner */
export function renderOwner(owner) {
  return ["Owner ", h("a", { href: buildViewUrl("problems", { owner, status: null, late: null }) }, owner)];
}

/**
 * Renders the owner, severity, purpose and runbook link of `policy`.
 * @param {AlertRouting} policy
 */
export function listPolicyFacts(policy) {
  const runbook =
    /^https?:\/\//i.test(policy.runbook_url ?? "") && h("a", { href: policy.runbook_url, target: "_blank" }, "Runbook");
  return [
    policy.declared ? renderOwner(policy.owner) : "Not in the policy",
    `Alerts as ${policy.severity}`,
    policy.purpose,
    runbook,
  ];
}

/**
 * Renders the non-empty `facts` on one line.
 * @param {Child[]} facts
 */
export function renderFacts(...facts) {
  return h(
    "p.facts",
    {},
    facts.filter(Boolean).map((fact) => h("span", {}, fact)),
  );
}

/**
 * @param {Child} title
 * @param {Child[]} children
 */
export function renderHeading(title, ...children) {
  return h("div.heading", {}, h("h1", {}, title), ...children);
}

/**
 * Renders a list's title and length, and a link that removes each filter that has no control of its own.
 * @param {string} title
 * @param {{ total: number, up: boolean } | null} page
 * @param {Record<string, string | undefined>} scope
 */
export function renderListHeading(title, page, scope = {}) {
  const links = Object.entries(scope).map(([name, value]) => {
    const attributes = { href: buildCurrentViewUrl({ [name]: null }), title: "Clear the filter" };
    return value !== undefined && h("a.pill.plain.scope", attributes, `Only ${name} ${value} ×`);
  });
  return renderHeading(title, page?.up && h("span.total", {}, formatNumber(page.total)), links);
}

/**
 * Renders the date and time `at`, above its distance from `now`.
 * @param {number} at
 * @param {number} now
 * @param {string} [href]
 */
export function renderTime(at, now, href) {
  const time = h("time", {}, formatTime(at));
  return [href ? h("a", { href }, time) : time, renderNote(`${formatDuration(Math.max(Math.round(now - at), 0))} ago`)];
}

/**
 * Renders the fields that have a value as a description list.
 * @param {Record<string, Child>} fields
 */
export function renderFields(fields) {
  const entries = Object.entries(fields).filter(([, value]) => value !== false && value != null);
  return h(
    "dl.card.fields",
    {},
    entries.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

/** @param {Child[]} children */
export function renderNote(...children) {
  return h("small", {}, ...children);
}

/**
 * @param {string} name
 * @param {Child} value
 * @param {Child} [note]
 * @param {{ href?: string, tone?: string | false, isWide?: boolean }} options
 */
export function renderTile(name, value, note, { href, tone, isWide } = {}) {
  const tag = `${href ? "a" : "div"}.tile.${tone || "plain"}${isWide ? ".double" : ""}`;
  return h(tag, { href, "data-key": name }, h("span", {}, name), h("strong", {}, value), renderNote(note));
}

/**
 * @param {string} title
 * @param {Child[]} children
 */
export function renderSection(title, ...children) {
  return h("section", { "data-key": title }, h("h2", {}, title), ...children);
}

/**
 * Renders a link for each value of the parameter `name`. The value null removes the parameter.
 * @param {string} name
 * @param {[string | null, Child][]} choices Values and labels.
 */
export function renderChoices(name, choices) {
  const { parameters } = getCurrentRoute();
  const links = choices.map(([value, label]) =>
    h(
      "a",
      {
        href: buildCurrentViewUrl({ [name]: value }),
        "aria-current": value === (parameters[name] ?? null) && "true",
        "data-key": value,
      },
      label,
    ),
  );
  return h("nav.choices", { "aria-label": formatLabel(name) }, links);
}

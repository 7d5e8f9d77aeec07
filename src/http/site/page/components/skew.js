// The bar chart of a topic's traffic by partition.

import { createSvgElement, h } from "../dom.js";
import { formatNumber, formatPercent, formatRate } from "../format.js";
import { renderFigure, renderReferenceLine, VIEW_BOX } from "./charts.js";

/** @import { Topic } from "../api.js" */

/** Above this partition count, each bar shows the maximum of several partitions. */
const MAX_BARS = 200;
const MAX_LABELS = 24;
const MAX_PERCENT_LABELS = 8;
const MAX_LISTED_HOT_PARTITIONS = 5;

/**
 * Renders each partition's rate, and the part of a hot one that is due to its hottest key.
 * @param {Topic} topic
 */
export function renderRateChart({ rates, hot: allHot, hot_keys, rate, problems }) {
  const hotInBytes = problems.filter(({ cause }) => cause === "large_records").map(({ partition }) => partition);
  const hot = allHot.filter((partition) => !hotInBytes.includes(partition));
  const keys = hot_keys.filter(({ partition }) => hot.includes(partition));
  const title = `Records a second by partition${keys.length ? " (solid: the hottest key)" : ""}`;
  return renderBarChart(title, rates, { total: rate ?? 0, format: formatRate, hot, keys });
}

/** @param {Topic} topic */
export function renderByteChart({ byte_shares, hot }) {
  return (
    byte_shares.some((share) => share !== null) &&
    renderBarChart("Bytes by partition (estimated)", byte_shares, { total: 1, format: formatPercent, hot, keys: [] })
  );
}

/**
 * @param {string} title
 * @param {(number | null)[]} values The value of each partition.
 * @param {{ total: number, format: (value: number) => string, hot: number[], keys: Topic["hot_keys"] }} options
 */
function renderBarChart(title, values, { total, format, hot, keys }) {
  const size = Math.ceil(values.length / MAX_BARS);
  const entries = values.map((value, partition) => ({ value, partition }));
  const bars = [...Map.groupBy(entries, ({ partition }) => Math.floor(partition / size)).values()].map((group) =>
    group.reduce((best, next) => ((next.value ?? -1) > (best.value ?? -1) ? next : best)),
  );
  const maximum = Math.max(...bars.map(({ value }) => value ?? 0)) || 1;
  const slot = 100 / bars.length;
  const shapes = bars.map(({ value, partition }, index) => {
    const renderBar = (/** @type {string} */ kind, /** @type {number} */ amount) => {
      const height = (amount / maximum) * 100;
      return createSvgElement("rect", {
        class: kind,
        x: (index + 0.12) * slot,
        width: 0.76 * slot,
        y: 100 - height,
        height,
      });
    };
    const key = keys.find((key) => key.partition === partition);
    const keyText = key ? `; key ${key.hash} is ${formatPercent(key.share)} of the topic` : "";
    return createSvgElement(
      "g",
      { class: hot.includes(partition) ? "bad" : "good" },
      createSvgElement("title", {}, `Partition ${partition}: ${value === null ? "unknown" : format(value)}${keyText}`),
      value === null ? renderBar("unmeasured", maximum) : renderBar("bar", value),
      key && renderBar("key", Math.min(value ?? 0, key.share * total)),
    );
  });
  const mean = total / values.length;
  const description = `${title}: ${values.length} partitions, of which ${hot.length} are hot`;
  return renderFigure(
    title,
    h("small.legend", {}, `even share ${format(mean)}`),
    [format(maximum), "0"],
    createSvgElement(
      "svg",
      { ...VIEW_BOX, role: "img", "aria-label": description },
      shapes,
      renderReferenceLine(mean / maximum),
    ),
    values.length <= MAX_LABELS ? renderPartitionLabels(values, total) : renderRangeLabels(values.length, hot, size),
  );
}

/**
 * @param {(number | null)[]} values
 * @param {number} total
 */
function renderPartitionLabels(values, total) {
  const labels = values.map((value, partition) => {
    const share = value === null ? "unknown" : total ? formatPercent(value / total) : "idle";
    return h("span", {}, h("b", {}, partition), values.length <= MAX_PERCENT_LABELS && h("small", {}, share));
  });
  return h("div.axis.each", {}, labels);
}

/**
 * @param {number} partitionCount
 * @param {number[]} hot
 * @param {number} partitionsPerBar
 */
function renderRangeLabels(partitionCount, hot, partitionsPerBar) {
  const listed = hot.slice(0, MAX_LISTED_HOT_PARTITIONS);
  const annotations = [
    hot.length > 0 && `hot: ${listed.join(", ")}${hot.length > listed.length ? "…" : ""}`,
    partitionsPerBar > 1 && `each bar is the busiest of ${partitionsPerBar}`,
  ];
  const labels = ["0", annotations.filter(Boolean).join(" · "), formatNumber(partitionCount - 1)];
  return h(
    "div.axis",
    {},
    labels.map((text) => h("span", {}, text)),
  );
}

// Time series charts in SVG. Each scales to its container, so its labels are HTML.

import { createSvgElement, h } from "../dom.js";
import { formatTime } from "../format.js";

/**
 * @typedef {{ at: number, seconds: number | null, lag: number | null }} Point
 * @typedef {{ start: number, end: number }} TimeRange
 * @typedef {{ at: number, tone: string, text: string }} Marker
 */

export const VIEW_BOX = { viewBox: "0 0 100 100", preserveAspectRatio: "none" };
/** The number of columns that show their value on hover. */
const READOUT_COUNT = 48;

/**
 * Returns the position of `at` in `range` as a percentage.
 * @param {number} at
 * @param {TimeRange} range
 */
function computeX(at, { start, end }) {
  return Number((((at - start) / (end - start || 1)) * 100).toFixed(2));
}

/**
 * Renders `field` as a line and an area, with gaps at null values.
 * @param {Point[]} points
 * @param {"lag" | "seconds"} field
 * @param {TimeRange} range
 * @param {number} maximum
 */
function renderCurve(points, field, range, maximum) {
  /** @type {[number, string][][]} */
  const segments = [[]];
  for (const { at, [field]: value } of points) {
    if (value === null) segments.push([]);
    else segments.at(-1)?.push([computeX(at, range), (100 - (value / maximum) * 100).toFixed(1)]);
  }
  const nonEmpty = segments.filter((segment) => segment.length);
  const area = nonEmpty.map((segment) => `M${segment[0]?.[0]},100L${segment.join(" ")}V100Z`);
  // The h0 makes a lone point show as a dot.
  const line = nonEmpty.map((segment) => `M${segment.join(" ")}h0`);
  return [
    createSvgElement("path", { class: "area", d: area.join("") }),
    createSvgElement("path", { class: "line", d: line.join("") }),
  ];
}

/**
 * Shades each run of null values, from the known point before it to the one after it.
 * @param {Point[]} points
 * @param {"lag" | "seconds"} field
 * @param {TimeRange} range
 */
function renderUnknownSpans(points, field, range) {
  const spans = points.flatMap((point, index) => {
    if (point[field] !== null) return [];
    const [left, right] = [points[index - 1]?.at ?? range.start, points[index + 1]?.at ?? range.end];
    return [`M${computeX(left, range)},0H${computeX(right, range)}V100H${computeX(left, range)}Z`];
  });
  return spans.length > 0 && createSvgElement("path", { class: "gap", d: spans.join("") });
}

/**
 * @param {Point[]} points
 * @param {"lag" | "seconds"} field
 */
function findMaximum(points, field) {
  const values = points.flatMap((point) => point[field] ?? []);
  return values.length ? Math.max(...values) : null;
}

/** @param {number} ratio The ratio of the chart's height. */
export function renderReferenceLine(ratio) {
  const y = 100 - ratio * 100;
  return createSvgElement("line", { class: "level", x1: 0, x2: 100, y1: y, y2: y });
}

/**
 * Renders recent staleness. The y axis extends to at least `objective`, so that small jitter looks flat.
 * @param {Point[] | null | undefined} trend
 * @param {number | null | undefined} objective
 * @param {string} tone
 */
export function renderSparkline(trend, objective, tone) {
  const maximum = findMaximum(trend ?? [], "seconds");
  if (!trend || maximum === null) return null;
  const range = { start: trend[0]?.at ?? 0, end: trend.at(-1)?.at ?? 0 };
  return createSvgElement(
    "svg",
    { ...VIEW_BOX, class: `spark ${tone}`, "aria-hidden": "true" },
    renderCurve(trend, "seconds", range, Math.max(maximum, objective ?? 0) || 1),
  );
}

/**
 * @param {string} title
 * @param {import("../view.js").Child} legend
 * @param {string[]} scale The labels of the y axis, from the top.
 * @param {Element} plot
 * @param {Element} axis
 */
export function renderFigure(title, legend, scale, plot, axis) {
  const labels = scale.map((text) => h("span", {}, text));
  const caption = h("figcaption", {}, h("b", {}, title), legend);
  return h("figure.card", { "data-key": title }, caption, h("div.scale", {}, labels), plot, axis);
}

/**
 * Renders equal columns, each of which shows the highest value in it, or the value before it, on hover.
 * @param {Point[]} points
 * @param {"lag" | "seconds"} field
 * @param {TimeRange} range
 * @param {(value: number) => string} format
 */
function renderReadouts(points, field, range, format) {
  const columns = Map.groupBy(points, ({ at }) => Math.floor((computeX(at, range) / 100.01) * READOUT_COUNT));
  /** @type {Point | undefined} */
  let point;
  const readouts = Array.from({ length: READOUT_COUNT }, (_, index) => {
    point = columns.get(index)?.reduce((a, b) => ((b[field] ?? -1) >= (a[field] ?? -1) ? b : a)) ?? point;
    const value = point?.[field] ?? null;
    return h("span", {
      "data-text": point && `${value === null ? "unknown" : format(value)} · ${formatTime(point.at)}`,
    });
  });
  return h("div.readouts", { "aria-hidden": "true" }, readouts);
}

/**
 * @param {string} title
 * @param {Point[]} points
 * @param {"lag" | "seconds"} field
 * @param {{ range: TimeRange, format: (value: number) => string, tone: string, objective?: number, markers: Marker[] }} options
 */
export function renderTimeChart(title, points, field, { range, format, tone, objective, markers }) {
  const peak = findMaximum(points, field);
  const maximum = Math.max(peak ?? 0, objective ?? 0) || 1;
  const description = `${title} since ${formatTime(range.start)}: ${peak === null ? "unknown" : `at most ${format(peak)}`}`;
  const unknownSpans = renderUnknownSpans(points, field, range);
  const chart = createSvgElement(
    "svg",
    { ...VIEW_BOX, class: tone, role: "img", "aria-label": description },
    unknownSpans,
    renderCurve(points, field, range, maximum),
    objective !== undefined && renderReferenceLine(objective / maximum),
    markers.map(({ at, tone, text }) => {
      const x = computeX(at, range);
      return createSvgElement(
        "g",
        { class: `marker ${tone}` },
        createSvgElement("title", {}, `${formatTime(at)}: ${text}`),
        createSvgElement("path", { d: `M${x},-5V100` }),
        createSvgElement("path", { d: `M${x},-5h0` }),
      );
    }),
  );
  return renderFigure(
    title,
    [
      unknownSpans && h("small.legend.shaded", {}, "unknown"),
      objective !== undefined && h("small.legend", {}, `objective ${format(objective)}`),
    ],
    [format(maximum), "0"],
    h("div.plot", {}, chart, renderReadouts(points, field, range, format)),
    h("div.axis", {}, h("span", {}, formatTime(range.start)), h("span", {}, formatTime(range.end))),
  );
}

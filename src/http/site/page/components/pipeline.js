// Draws a pipeline as a graph of topics and stages.

import { createSvgElement, getElement, h } from "../dom.js";
import { formatCount, formatDuration } from "../format.js";
import { layOutColumns, layOutStack } from "./layout.js";
import {
  getStatusClass,
  renderBadge,
  renderDuration,
  renderGroupLink,
  renderNote,
  renderStatusBadge,
  renderTopicLink,
} from "./parts.js";

/** @import { Pipeline, PipelineStage } from "../api.js" */
/** @import { GraphNode } from "./layout.js" */

const STAGE_SIZE = { width: 216, height: 104 };
const TOPIC_SIZE = { height: 28, maxWidth: 160, characterWidth: 7, padding: 28 };
/** A graph that would have to shrink below this scale to fit is stacked. */
const MIN_SCALE = 0.8;
const MAX_STACK_WIDTH = 520;
const CARD_PADDING = 38;
const MAX_NAMED_STAGES = 3;
const MAX_DRAWN_STAGES = 40;

/**
 * @param {Pipeline} pipeline
 * @param {string} [selectedGroup] The group whose view shows the pipeline.
 */
export function renderPipeline({ id, late, stages }, selectedGroup) {
  const isUnknown = stages.some(({ lag_seconds }) => lag_seconds === null);
  const badge = late
    ? renderBadge("Late", "bad")
    : renderBadge(isUnknown ? "Unknown" : "OK", isUnknown ? "plain" : "good");
  const start = selectFirstDrawnStage(stages, selectedGroup);
  const drawn = stages.slice(start, start + MAX_DRAWN_STAGES);
  return h(
    "article.card.pipeline",
    { "data-key": id },
    h("div.heading", {}, badge, h("h2", {}, describePipeline(stages))),
    drawn.length < stages.length &&
      h(
        "p.capped",
        {},
        `Only stages ${start + 1} to ${start + drawn.length} are drawn. Open a group for those near it.`,
      ),
    renderGraph(buildNodes(drawn, selectedGroup)),
  );
}

/**
 * Returns the index that centers the drawn stages on `selectedGroup`, or else on a blamed or late stage.
 * @param {PipelineStage[]} stages
 * @param {string | undefined} selectedGroup
 */
function selectFirstDrawnStage(stages, selectedGroup) {
  const indices = [
    stages.findIndex(({ group }) => group === selectedGroup),
    stages.findIndex(({ blamed }) => blamed),
    stages.findIndex(({ late }) => late),
  ];
  const center = indices.find((index) => index >= 0) ?? 0;
  return Math.max(Math.min(center - MAX_DRAWN_STAGES / 2, stages.length - MAX_DRAWN_STAGES), 0);
}

/** @param {PipelineStage[]} stages */
function describePipeline(stages) {
  const blamed = stages.filter((stage) => stage.blamed);
  const late = blamed.length ? blamed : stages.filter((stage) => stage.late);
  const names = late.slice(0, MAX_NAMED_STAGES).map(({ group, owner }) => `${group} (${owner})`);
  const others = late.length > names.length ? ` and ${late.length - names.length} more` : "";
  const count = formatCount(stages.length, "stage");
  return late.length ? `${count}, ${blamed.length ? "delayed by" : "late at"} ${names.join(", ")}${others}` : count;
}

/**
 * @param {PipelineStage[]} stages
 * @param {string | undefined} selectedGroup
 */
function buildNodes(stages, selectedGroup) {
  /** @type {Map<string, GraphNode & { content: Element, tone: string }>} */
  const nodes = new Map();
  const addTopicNode = (/** @type {string} */ name) => {
    const { height, maxWidth, characterWidth, padding } = TOPIC_SIZE;
    const width = Math.min(name.length * characterWidth + padding, maxWidth);
    const content = h("div.topic-node", { title: name }, renderTopicLink(name));
    const node = nodes.get(name) ?? { id: name, width, height, targets: [], content, tone: "plain" };
    nodes.set(name, node);
    return node;
  };
  for (const stage of stages) {
    // A topic name has no space, so the ids are distinct.
    const id = `${stage.topic} ${stage.group}`;
    if (stage.topic !== null) addTopicNode(stage.topic).targets.push(id);
    const content = renderStage(stage, stage.group === selectedGroup);
    nodes.set(id, { id, ...STAGE_SIZE, targets: stage.output_topics, content, tone: stage.blamed ? "bad" : "plain" });
    stage.output_topics.forEach(addTopicNode);
  }
  return nodes;
}

/**
 * @param {PipelineStage} stage
 * @param {boolean} isSelected
 */
function renderStage(stage, isSelected) {
  const { group, topic, output_topics, owner, blamed, lag_seconds } = stage;
  const {
    end_to_end_seconds: seconds,
    end_to_end_at_least_seconds: atLeast,
    end_to_end_objective_seconds: objective,
  } = stage;
  const isExceeded = objective !== null && (seconds ?? atLeast ?? 0) > objective;
  const edges = `Reads ${topic ?? "no topic"}. Writes ${output_topics.join(", ") || "no topic"}.`;
  return h(
    "div",
    {
      class: `stage ${blamed ? "blamed bad" : getStatusClass(stage)}${isSelected ? " selected" : ""}`,
      title: `${group}. ${edges}`,
      role: "group",
      "data-row": "",
    },
    renderGroupLink(group, topic),
    h("p", {}, h("strong", {}, renderDuration(lag_seconds)), renderStatusBadge(stage)),
    h(
      "small",
      { class: isExceeded && "bad" },
      "end to end ",
      renderDuration(seconds, atLeast),
      objective !== null && `, max ${formatDuration(objective)}`,
    ),
    renderNote(blamed && [h("b", {}, "Late stage"), " · "], owner),
  );
}

/** @param {ReturnType<typeof buildNodes>} nodes */
function renderGraph(nodes) {
  const main = getElement("main");
  const availableWidth = main.clientWidth - 2 * parseFloat(getComputedStyle(main).paddingLeft) - CARD_PADDING;
  const columns = layOutColumns([...nodes.values()]);
  const { width, height, boxes, edges } =
    columns.width * MIN_SCALE <= availableWidth
      ? columns
      : layOutStack([...nodes.values()], Math.min(availableWidth, MAX_STACK_WIDTH));
  return createSvgElement(
    "svg",
    { class: "graph", width, height, viewBox: `0 0 ${width} ${height}` },
    edges.map(({ source, path, isBackward, end }) =>
      createSvgElement(
        "g",
        { class: nodes.get(source)?.tone },
        createSvgElement("path", { class: isBackward ? "edge backward" : "edge", d: path }),
        createSvgElement("path", {
          class: "arrow",
          d: "M1,0l-7,-4v8z",
          transform: `translate(${end.x} ${end.y}) rotate(${end.degrees})`,
        }),
      ),
    ),
    [...nodes.values()].map(({ id, content }) =>
      createSvgElement("foreignObject", { ...boxes.get(id), "data-key": id }, content),
    ),
  );
}

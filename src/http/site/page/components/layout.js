// Lays out a directed graph, which may have cycles, in columns or as one stack.

/**
 * @typedef {{ id: string, width: number, height: number, targets: string[] }} GraphNode
 * @typedef {{ x: number, y: number, width: number, height: number }} Box
 * @typedef {{ source: string, path: string, isBackward: boolean, end: { x: number, y: number, degrees: number } }} Edge
 * @typedef {{ width: number, height: number, boxes: Map<string, Box>, edges: Edge[] }} Layout
 */

const COLUMN_GAP = 40;
const ROW_GAP = 18;
/** The distance between parallel edges that bypass nodes. */
const LANE_GAP = 12;
const CORNER_RADIUS = 8;

/**
 * Returns `nodes` in reverse postorder, in which an edge points backward only if it closes a cycle.
 * @param {GraphNode[]} nodes
 */
function sortTopologically(nodes) {
  const unvisited = new Map(nodes.map((node) => [node.id, node]));
  const targets = new Set(nodes.flatMap((node) => node.targets));
  /** @type {GraphNode[]} */
  const postorder = [];
  const visitNode = (/** @type {string} */ id) => {
    const node = unvisited.get(id);
    if (!node) return;
    unvisited.delete(id);
    node.targets.toReversed().forEach(visitNode);
    postorder.push(node);
  };
  const sources = nodes.filter(({ id }) => !targets.has(id));
  for (const { id } of [...sources.reverse(), ...nodes]) visitNode(id);
  return postorder.reverse();
}

/**
 * Returns a path through `points` with rounded corners. Each segment is horizontal or vertical.
 * @param {[number, number][]} points
 */
function buildRoundedPath(points) {
  const commands = points.map(([x, y], index) => {
    const [previous, next] = [points[index - 1], points[index + 1]];
    if (!previous || !next) return `${previous ? "L" : "M"}${x},${y}`;
    const moveToward = (/** @type {[number, number]} */ [toX, toY]) =>
      `${x + Math.sign(toX - x) * CORNER_RADIUS},${y + Math.sign(toY - y) * CORNER_RADIUS}`;
    return `L${moveToward(previous)}Q${x},${y} ${moveToward(next)}`;
  });
  return commands.join("");
}

/**
 * Assigns each node to a column, and adds a waypoint to each column that a forward edge crosses.
 * @param {GraphNode[]} sorted
 */
function assignColumns(sorted) {
  const indices = new Map(sorted.map(({ id }, index) => [id, index]));
  const isForward = (/** @type {string} */ source, /** @type {string} */ target) =>
    (indices.get(target) ?? 0) > (indices.get(source) ?? 0);
  /** @type {Map<string, number>} */
  const ranks = new Map();
  const getRank = (/** @type {string} */ id) => ranks.get(id) ?? 0;
  for (const { id, targets } of sorted) {
    for (const target of targets.filter((target) => isForward(id, target)))
      ranks.set(target, Math.max(getRank(target), getRank(id) + 1));
  }
  /** @type {{ id: string, width: number, height: number, sources: string[] }[][]} */
  const columns = [];
  /** @type {Map<string, string[]>} */
  const sources = new Map(sorted.map(({ id }) => [id, []]));
  /** @type {{ source: string, target: string, stops: string[] | null }[]} */
  const routes = [];
  for (const { id, width, height, targets } of sorted) {
    (columns[getRank(id)] ??= []).push({ id, width, height, sources: sources.get(id) ?? [] });
    for (const target of targets) {
      const stops = isForward(id, target) ? [id] : null;
      routes.push({ source: id, target, stops });
      if (!stops) continue;
      for (let rank = getRank(id) + 1; rank < getRank(target); rank++) {
        const waypoint = JSON.stringify([id, target, rank]);
        (columns[rank] ??= []).push({ id: waypoint, width: 0, height: 0, sources: stops.slice(-1) });
        stops.push(waypoint);
      }
      sources.get(target)?.push(...stops.slice(-1));
      stops.push(target);
    }
  }
  return { columns, routes };
}

/**
 * Lays `nodes` out from left to right. Edges that close a cycle return below the nodes.
 * @param {GraphNode[]} nodes
 * @returns {Layout}
 */
export function layOutColumns(nodes) {
  const { columns, routes } = assignColumns(sortTopologically(nodes));
  /** @type {Map<string, Box>} */
  const boxes = new Map();
  const getBox = (/** @type {string} */ id) => /** @type {Box} */ (boxes.get(id));
  const getCenter = (/** @type {string} */ id) => getBox(id).y + getBox(id).height / 2;
  const margin = routes.some(({ stops }) => !stops) ? COLUMN_GAP / 2 : 0;
  let x = margin;
  for (const column of columns) {
    // Each node is as near the mean of its sources as the others allow, which avoids most crossings.
    const rows = column
      .map((node) => ({ ...node, y: 0, center: computeMean(node.sources.map(getCenter)) }))
      .sort((a, b) => a.center - b.center);
    const spacing = x === margin ? Math.max(...nodes.map(({ height }) => height)) : 0;
    let bottom = -Infinity;
    for (const row of rows) {
      row.y = Math.max(row.center - row.height / 2, bottom + ROW_GAP);
      bottom = row.y + Math.max(row.height, spacing);
    }
    const shift = computeMean(rows.map(({ y, height, center }) => y + height / 2 - center));
    const width = Math.max(...column.map((node) => node.width));
    for (const { id, y, height } of rows) boxes.set(id, { x, y: y - shift, width, height });
    x += width + COLUMN_GAP;
  }
  const top = Math.min(...[...boxes.values()].map(({ y }) => y));
  for (const box of boxes.values()) box.y -= top;
  let height = Math.max(...[...boxes.values()].map((box) => box.y + box.height));

  const edges = routes.map(({ source, target, stops }) => {
    const [startX, startY] = [getBox(source).x + getBox(source).width, getCenter(source)];
    const end = { x: getBox(target).x, y: getCenter(target), degrees: 0 };
    if (!stops) {
      height += LANE_GAP * 1.5;
      const [right, left] = [startX + margin - 2, end.x - margin + 2];
      /** @type {[number, number][]} */
      const corners = [
        [right, startY],
        [right, height - 2],
        [left, height - 2],
        [left, end.y],
      ];
      return { source, end, isBackward: true, path: buildRoundedPath([[startX, startY], ...corners, [end.x, end.y]]) };
    }
    const curves = stops.slice(1).map((id, index) => {
      const [box, y, previousY] = [getBox(id), getCenter(id), getCenter(stops[index] ?? id)];
      const middle = box.x - COLUMN_GAP * 0.6;
      return `C${middle},${previousY} ${middle},${y} ${box.x - 6},${y}H${box.x + (id === target ? 0 : box.width)}`;
    });
    return { source, end, isBackward: false, path: `M${startX},${startY}${curves.join("")}` };
  });
  return { width: x - COLUMN_GAP + margin, height, boxes, edges };
}

/** @param {number[]} values */
function computeMean(values) {
  return values.reduce((sum, value) => sum + value, 0) / (values.length || 1);
}

/**
 * Lays `nodes` out from top to bottom, one a row. An edge to any row but the next runs in a lane on the left.
 * @param {GraphNode[]} nodes
 * @param {number} width
 * @returns {Layout}
 */
export function layOutStack(nodes, width) {
  const sorted = sortTopologically(nodes);
  const indices = new Map(sorted.map(({ id }, index) => [id, index]));
  /** The last row that each lane occupies. All edges of one source share a lane. @type {number[]} */
  const laneEnds = [];
  const spans = sorted.flatMap(({ id, targets }, index) => {
    const rows = targets.map((target) => indices.get(target) ?? 0).filter((row) => row !== index + 1);
    return rows.length ? [{ id, first: Math.min(index, ...rows), last: Math.max(index, ...rows) }] : [];
  });
  /** @type {Map<string, number>} */
  const lanes = new Map();
  for (const { id, first, last } of spans.sort((a, b) => a.first - b.first)) {
    const free = laneEnds.findIndex((end) => end < first);
    lanes.set(id, free < 0 ? laneEnds.length : free);
    laneEnds[free < 0 ? laneEnds.length : free] = last;
  }
  const laneGap = Math.min(LANE_GAP, width / 4 / laneEnds.length);
  const x = laneEnds.length && laneEnds.length * laneGap + CORNER_RADIUS;

  /** @type {Map<string, Box>} */
  const boxes = new Map();
  let y = 0;
  for (const { id, height } of sorted) {
    boxes.set(id, { x, y, width: width - x, height });
    y += height + ROW_GAP;
  }
  const edges = sorted.flatMap(({ id: source, targets }, index) =>
    targets.map((target) => {
      const [from, to] = /** @type {[Box, Box]} */ ([boxes.get(source), boxes.get(target)]);
      const edge = { source, isBackward: to.y <= from.y };
      if (indices.get(target) === index + 1)
        return {
          ...edge,
          end: { x: (x + width) / 2, y: to.y, degrees: 90 },
          path: `M${(x + width) / 2},${from.y + from.height}V${to.y}`,
        };
      const lane = (lanes.get(source) ?? 0) * laneGap + 1;
      const [startY, endY] = [from.y + from.height / 2 + 5, to.y + to.height / 2 - 5];
      return {
        ...edge,
        end: { x, y: endY, degrees: 0 },
        path: buildRoundedPath([
          [x, startY],
          [lane, startY],
          [lane, endY],
          [x, endY],
        ]),
      };
    }),
  );
  return { width, height: y - ROW_GAP, boxes, edges };
}

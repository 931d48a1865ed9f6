// SVG line chart of the agent's validation scores.

import { formatInteger, formatScore } from "./format.js";

const WIDTH = 360;
const HEIGHT = 150;
const LEFT_MARGIN = 52;
const BOTTOM_MARGIN = 22;
const PADDING = 8;

function createSvgElement(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

const createLabel = (x, y, anchor, text) => createSvgElement("text", { x, y, "text-anchor": anchor }, text);

/** `xField` is "steps" or "labels". A validation with a stalled episode has a null score and is omitted. */
export function drawScoreChart(svg, validations, xField) {
  const points = validations.filter(({ score }) => score !== null);
  svg.setAttribute("viewBox", `0 0 ${WIDTH} ${HEIGHT}`);
  if (!points.length) {
    svg.setAttribute("aria-label", "No score yet");
    return svg.replaceChildren(createLabel(WIDTH / 2, HEIGHT / 2, "middle", "No score yet"));
  }
  const scores = points.map(({ score }) => score);
  const [minScore, maxScore] = [Math.min(...scores), Math.max(...scores)];
  const maxX = Math.max(1, ...points.map((point) => point[xField]));
  const scaleX = (value) => LEFT_MARGIN + (value / maxX) * (WIDTH - LEFT_MARGIN - PADDING);
  const scaleY = (score) =>
    PADDING + (maxScore === minScore ? 0.5 : (maxScore - score) / (maxScore - minScore)) * (HEIGHT - BOTTOM_MARGIN - 2 * PADDING);
  const coordinates = points.map((point) => [scaleX(point[xField]), scaleY(point.score)]);
  const yTicks = [...new Set([minScore, maxScore])];

  svg.setAttribute("aria-label", `Score against ${xField}: from ${formatScore(scores[0])} to ${formatScore(scores.at(-1))}`);
  svg.replaceChildren(
    createSvgElement("path", { class: "axis", d: `M${LEFT_MARGIN} 0V${HEIGHT - BOTTOM_MARGIN}H${WIDTH}` }),
    ...yTicks.map((score) => createLabel(LEFT_MARGIN - 6, scaleY(score) + 4, "end", formatScore(score))),
    createLabel(LEFT_MARGIN, HEIGHT - 5, "start", "0"),
    createLabel(WIDTH, HEIGHT - 5, "end", `${formatInteger(maxX)} ${xField}`),
    createSvgElement("polyline", { points: coordinates.map(([x, y]) => `${x},${y}`).join(" ") }),
    ...coordinates.map(([cx, cy]) => createSvgElement("circle", { cx, cy, r: 3 })),
  );
}

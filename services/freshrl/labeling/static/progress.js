// The labeler's answer counts, and the agent's scores.

import { callApiUntilAuthorized, sleep } from "./api.js";
import { drawScoreChart } from "./chart.js";
import { getElement, setTexts } from "./dom.js";
import { formatScore } from "./format.js";

const SCORE_POLL_INTERVAL_MS = 15_000;

export function renderProgress({ tally: { labels, unsure, answered }, quota }) {
  setTexts({
    "label-count": labels,
    "label-noun": labels === 1 ? "label" : "labels",
    "unsure-count": unsure,
    "quota-remaining": quota ? ` · ${Math.max(0, quota - answered)} to go` : "",
  });
  Object.assign(getElement("progress"), { hidden: !quota, max: quota ?? 1, value: answered });
}

export async function pollScores() {
  for (;;) {
    const validations = await callApiUntilAuthorized("GET", "scores");
    const scores = validations.map(({ score }) => score).filter((score) => score !== null);
    const summary = scores.length ? `: ${formatScore(scores[0])} at first, ${formatScore(scores.at(-1))} now` : "";
    setTexts({ "score-summary": summary });
    drawScoreChart(getElement("score-chart"), validations, "labels");
    await sleep(SCORE_POLL_INTERVAL_MS);
  }
}

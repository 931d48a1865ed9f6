// The texts that describe a label in the label browser. Steps are numbered from 1, as on the labeler's page.

import { formatActionName, formatPercent } from "./format.js";

export const VERDICT_NAMES = { good: "Good", bad: "Bad", unsure: "Not sure", first: "Left", second: "Right", equal: "Equal" };
const COMPARISON_TITLES = { first: "Left is better", second: "Right is better", equal: "Both are equal", unsure: "Not sure which is better" };
const PLAY_TITLES = { takeover: "Takeover", demonstration: "Demonstration" };

export const formatLabelerName = ({ name, role }) => (role === "teacher" ? `${name} (simulated)` : name);
export const formatTime = (unixSeconds) => new Date(1000 * unixSeconds).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });
const formatVector = (vector) => `[${vector.map((value) => Number(value.toPrecision(3))).join(", ")}]`;

/** `value` is the label, or an entry of its history. */
export function formatValue({ kind, step }, { answer, withdrawn }, envSpec) {
  const { verdict, better, better_vector: betterVector, last_step: lastStep } = answer;
  const binaryTitle = verdict === "unsure" ? `Not sure about the ${kind}` : `${VERDICT_NAMES[verdict]} ${kind}`;
  const parts = [kind === "comparison" ? COMPARISON_TITLES[verdict] : (PLAY_TITLES[kind] ?? binaryTitle)];
  if (lastStep > step) parts.push(`${lastStep - step + 1} steps`);
  if (better !== null) parts.push(`better: ${formatActionName(envSpec.actions[better])}`);
  if (betterVector) parts.push(`better: ${formatVector(betterVector)}`);
  return `${withdrawn ? "Withdrawn: " : ""}${parts.join(", ")}`;
}

/** `context` is null until it has been downloaded. */
export function formatSubject({ kind, step, action, step_count: stepCount }, context, envSpec) {
  const parts = [kind === "comparison" ? "Two clips" : `Step ${step + 1} of ${stepCount}`];
  if (!["comparison", "state"].includes(kind)) {
    const actionText = envSpec.bounds ? context && formatVector(context.continuous_action) : formatActionName(envSpec.actions[action]);
    if (actionText) parts.push(`${kind === "demonstration" ? "The labeler" : "The agent"} chose ${actionText}`);
  }
  if (context?.text) parts.push(context.text);
  return parts.join(" · ");
}

export function formatAuthor({ labeler, gold, history, answered_at: answeredAt }) {
  const status = ["banned", "failed"].includes(labeler.standing) && `${labeler.standing}, so not trained on`;
  const time = `${history.length ? "edited " : ""}${formatTime(answeredAt)}`;
  return [formatLabelerName(labeler), status, gold && "gold", time].filter(Boolean).join(" · ");
}

export const disagreesWithFnn = ({ belief }) => belief !== null && belief < 0.5;

export function formatBelief(label) {
  if (label.withdrawn || label.answer.verdict === "unsure") return "";
  if (label.belief === null) return "The FNN has not evaluated it.";
  return `The FNN ${disagreesWithFnn(label) ? "disagrees" : "agrees"}: belief ${formatPercent(label.belief)}`;
}

export const disagreesWithLabeler = ({ answer, withdrawn, others }) =>
  !withdrawn && answer.verdict !== "unsure" && others.some(({ verdict }) => ![answer.verdict, "unsure"].includes(verdict));

export function formatOthers(label) {
  const verdicts = label.others.map(({ name, verdict }) => `${name}: ${VERDICT_NAMES[verdict].toLowerCase()}`).join(", ");
  return verdicts && `${disagreesWithLabeler(label) ? "Disputed" : "Others"} · ${verdicts}`;
}

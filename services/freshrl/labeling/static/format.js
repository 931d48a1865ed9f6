// Display formats for numbers and action names.

const ARROWS = { UP: "↑", DOWN: "↓", LEFT: "←", RIGHT: "→" };

export const formatInteger = (value) => (value === null ? "–" : Math.round(value).toLocaleString("en"));
export function formatScore(score) {
  const options = { maximumSignificantDigits: 3, maximumFractionDigits: 0, roundingPriority: "morePrecision" };
  return score === null ? "–" : score.toLocaleString("en", options);
}
export const formatPercent = (fraction) => (fraction === null ? "–" : `${Math.round(100 * fraction)}%`);

/** Shows about three significant digits of the range `[low, high]`. */
export function formatActionValue(value, [low, high]) {
  const digitCount = Math.max(0, 2 - Math.floor(Math.log10(high - low)));
  return value.toLocaleString("en", { minimumFractionDigits: digitCount, maximumFractionDigits: digitCount, signDisplay: "exceptZero" });
}

export const isUnnamedAction = (actionName) => /^-?\d+(,-?\d+)*$/.test(actionName);
export function formatActionName(actionName) {
  if (isUnnamedAction(actionName)) return `action ${actionName}`;
  return actionName === "NOOP" ? "WAIT" : actionName;
}
export const formatActionWithArrow = (actionName) => `${ARROWS[actionName] ?? ""} ${formatActionName(actionName)}`.trim();

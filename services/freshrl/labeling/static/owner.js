// Entry point of the owner's page: polls the run's state, and binds the forms that have no module of their own.

import { callApi, RequestError, sendRequest, sleep } from "./api.js";
import { drawScoreChart } from "./chart.js";
import { createElement, getElement, setTexts } from "./dom.js";
import { formatInteger, formatPercent, formatScore } from "./format.js";
import { labelerTable } from "./labeler-table.js";
import { renderLinks } from "./link-table.js";
import { bindForm, createClickHandler, downloadFile, formatLink, setRefreshCallback } from "./owner-commands.js";
import { renderPayments } from "./payment-table.js";
import { loadPreview } from "./policy-preview.js";
import { renderSignupLinks } from "./signup-links.js";

const REFRESH_INTERVAL_MS = 2000;
const POLLED_PATHS = ["overview", "links", "entrances", "payments"];

let startedRefreshCount = 0;
let renderedRefreshNumber = 0;

async function refreshPage() {
  const refreshNumber = ++startedRefreshCount;
  const responses = await Promise.all(POLLED_PATHS.map((path) => sendRequest("GET", `owner/${path}`))).catch((error) => error);
  if (refreshNumber < renderedRefreshNumber) return; // it would restore the state from before a command
  renderedRefreshNumber = refreshNumber;
  document.body.classList.toggle("stale", responses instanceof Error);
  if (responses instanceof Error) return renderOutage(responses);
  const [overview, links, signupLinks, payments] = responses;
  renderMetrics(overview);
  renderHealth(Object.entries(overview.alive).map(([name, isAlive]) => [isAlive, isAlive ? name : `${name} is down`]));
  for (const xField of ["steps", "labels"]) drawScoreChart(getElement(`score-by-${xField}`), overview.scores, xField);
  labelerTable.render(overview.crowd.labelers);
  renderLinks(links);
  renderSignupLinks(signupLinks);
  renderPayments(payments);
  return overview;
}

/** The other services' health is unknown, because the labeling service reports it. */
function renderOutage(error) {
  renderHealth([[false, error instanceof RequestError ? error.message : "labeling does not respond"]]);
}

function renderHealth(badges) {
  getElement("health").replaceChildren(
    ...badges.map(([isAlive, text]) => createElement("li", { className: isAlive ? "good" : "bad" }, `${isAlive ? "✓" : "✗"} ${text}`)),
  );
}

function renderMetrics(overview) {
  const { crowd, held_out_labels: heldOutCount, held_out_right: heldOutCorrectCount } = overview;
  const latestValidation = overview.scores.at(-1);
  setTexts({
    "env-name": overview.game.name,
    "validation-score": latestValidation?.score === null ? "stuck" : formatScore(latestValidation?.score ?? null),
    "training-score": formatScore(overview.training_score),
    "step-count": formatInteger(overview.steps),
    "label-count": formatInteger(crowd.training_labels),
    "queue-depth": formatInteger(overview.queue),
    "held-out-count": heldOutCount,
    "held-out-accuracy": formatPercent(heldOutCount ? heldOutCorrectCount / heldOutCount : null),
    "gold-count": crowd.gold,
    "spent-count": formatInteger(crowd.spent),
    "spent-limit": crowd.budget === null ? "with no budget" : `of a budget of ${formatInteger(crowd.budget)}`,
    "budget-count": crowd.budget === null ? "none" : formatInteger(crowd.budget),
  });
  getElement("budget").elements.count.defaultValue = crowd.budget ?? ""; // does not replace what the owner has typed
  getElement("remove-budget").hidden = crowd.budget === null;
}

async function setBudget(count) {
  await callApi("PUT", "owner/budget", { body: { count } });
  getElement("budget").reset();
}

setRefreshCallback(refreshPage);
bindForm("invite", async (body, form) => {
  const { token } = await callApi("POST", "owner/invitations", { body });
  form.reset(); // the next invitation must not repeat this one by accident
  return formatLink("label", token);
});
bindForm("gold", async (body) => `${(await callApi("PUT", "owner/gold", { body })).count} created`);
bindForm("budget", ({ count }) => setBudget(count));
getElement("remove-budget").onclick = createClickHandler(() => setBudget(null), "Remove the budget? Labelers can then answer without limit.");
for (const button of getElement("exports").querySelectorAll("button")) {
  button.onclick = createClickHandler(() => downloadFile(`owner/labels/${button.value}`, `labels.${button.value}`));
}

let previewLoad = null;
for (;;) {
  const overview = await refreshPage();
  // The preview may have just been pruned. The next refresh then loads its successor.
  if (overview) previewLoad ??= loadPreview(overview.showcase, overview.game).catch(() => {}).then(() => (previewLoad = null));
  await sleep(REFRESH_INTERVAL_MS);
}

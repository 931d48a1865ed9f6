// Shows why a person cannot start or continue, with the next step. The consent page and the labeler's page share it.

import { getElement, setTexts } from "./dom.js";

const REDIRECT_DELAY_MS = 3000;
let redirectTimer = null;

export function renderExitMessage({ title, text, code, url }, deliveryText = "") {
  setTexts({
    "completion-title": title,
    "completion-text": `${deliveryText} ${text}`.trim(),
    "completion-code": code ? `Your completion code: ${code}` : "",
    return: redirectTimer ? "Taking you back. Follow this link if nothing happens." : "Go back to the site that sent you.",
  });
  Object.assign(getElement("return"), { href: url ?? "", hidden: !url });
}

function describeDelivery(rejectedRequests) {
  const rejectedCount = rejectedRequests.length;
  if (!rejectedCount) return "Your answers are saved.";
  const reasons = [...new Set(rejectedRequests.map(({ reason }) => reason))].join("; ");
  return `${rejectedCount} of your answers or corrections ${rejectedCount === 1 ? "was" : "were"} not saved: ${reasons}.`;
}

/** Redirects to the completion URL, unless there is anything else that the labeler needs time to read. */
export function renderCompletion({ exit }, rejectedRequests) {
  if (exit.reason === "completed" && exit.url && !rejectedRequests.length) {
    redirectTimer ??= setTimeout(() => location.assign(exit.url), REDIRECT_DELAY_MS);
  }
  renderExitMessage(exit, exit.are_answers_used ? describeDelivery(rejectedRequests) : "");
}

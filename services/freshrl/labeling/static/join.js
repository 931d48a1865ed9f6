// Entry point of the crowd sign-up page. No participant data is stored before consent.

import { callApi, sleep } from "./api.js";
import { getElement, setTexts } from "./dom.js";
import { renderExitMessage } from "./exit-message.js";

const ADMISSION_POLL_INTERVAL_MS = 5000;
const TEMPORARY_REASONS = ["full", "busy"];

const signupInfo = await callApi("GET", "join");
const query = new URLSearchParams(location.search);
const parameters = Object.fromEntries(signupInfo.parameters.map((name) => [name, query.get(name)]));
// A value that contains "{" is a placeholder that the crowd platform did not substitute.
const missingNames = signupInfo.parameters.filter((name) => !parameters[name] || parameters[name].includes("{"));

function showExit(exit) {
  const isFirstDisplay = getElement("completion").hidden;
  getElement("completion").hidden = false;
  renderExitMessage(exit);
  if (isFirstDisplay) getElement("completion-title").focus();
}

async function enterStudy() {
  const { token } = await callApi("POST", "join", { body: { parameters } });
  location.replace(`../../label/${token}/`);
}

/** Shows the consent form only to a person who would be admitted. */
async function checkAdmission() {
  for (;;) {
    const { exit, is_returning: isReturning } = await callApi("POST", "join/admission", { body: { parameters } });
    if (isReturning) return enterStudy();
    getElement("consent-form").hidden = exit !== null;
    if (exit) showExit(exit);
    else getElement("completion").hidden = true;
    if (!TEMPORARY_REASONS.includes(exit?.reason)) return;
    await sleep(ADMISSION_POLL_INTERVAL_MS);
  }
}

// The last place may have been taken while the person read the consent text.
getElement("agree").addEventListener("click", () => enterStudy().catch(checkAdmission));
getElement("decline").addEventListener("click", () => showExit(signupInfo.decline_exit));

setTexts({ "env-name": signupInfo.game, consent: signupInfo.consent, quota: signupInfo.quota });
if (missingNames.length) setTexts({ notice: `This link lacks ${missingNames.join(", ")}. Open it from the site that sent you.` });
else checkAdmission();

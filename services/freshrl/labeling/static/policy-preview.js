// Plays a recording of the latest policy, with the FNN's predictions for each step.

import { callApi, fetchSpriteSheet } from "./api.js";
import { ClipPlayer } from "./clip-player.js";
import { createElement, getElement, setTexts } from "./dom.js";
import { formatActionWithArrow, formatInteger, formatPercent } from "./format.js";

let preview, actionNames;
let isPaused = matchMedia("(prefers-reduced-motion)").matches;
const player = new ClipPlayer(getElement("canvas"), () => preview.frames_per_second, renderStep);

function createProbabilityMeter(name, probability) {
  const meter = createElement("meter", { value: probability });
  return createElement("label", {}, createElement("span", {}, name), meter, createElement("span", {}, formatPercent(probability)));
}

function renderStep(step) {
  getElement("scrubber").value = step;
  if (step === preview.actions.length) return setTexts({ "action-badge": "End" });
  setTexts({ "action-badge": actionNames ? formatActionWithArrow(actionNames[preview.actions[step]]) : "" });
  const prediction = preview.beliefs[step];
  if (!prediction) return;
  const shapingTerms = [prediction.action_shapes && "action", prediction.state_shapes && "state"].filter(Boolean);
  const confidenceText = actionNames ? `Confidence ${formatPercent(Math.max(0, prediction.confidence))}. ` : "";
  setTexts({ "prediction-summary": `${confidenceText}Reward shaping at this step: ${shapingTerms.join(" and ") || "none"}.` });
  getElement("predictions").replaceChildren(
    ...(actionNames ?? []).map((name, index) => createProbabilityMeter(formatActionWithArrow(name), prediction.actions[index])),
    createProbabilityMeter("Good state", prediction.state_good),
  );
}

function updatePlayback(startStep) {
  setTexts({ pause: isPaused ? "Play" : "Pause" });
  if (isPaused) player.seek(startStep);
  else player.loop(0, Infinity, startStep);
}

/** Does not replace a paused preview, which the owner may be inspecting. Continuous actions have no names. */
export async function loadPreview(policyVersion, envSpec) {
  if (policyVersion === null || policyVersion === preview?.version || (preview && isPaused)) return;
  const [header, spriteSheet] = await Promise.all([
    callApi("GET", `owner/showcases/${policyVersion}`),
    fetchSpriteSheet(`owner/showcases/${policyVersion}/pictures`),
  ]);
  player.spriteSheet?.close();
  preview = header;
  actionNames = envSpec.bounds ? null : envSpec.actions;
  const frameCount = preview.actions.length + Number(preview.has_last_frame);
  player.load(spriteSheet, [...Array(frameCount).keys()], { columnCount: preview.columns });
  Object.assign(getElement("scrubber"), { max: frameCount - 1, disabled: false });
  getElement("pause").disabled = false;
  setTexts({ "preview-caption": `After ${formatInteger(preview.steps)} steps` });
  updatePlayback(0);
}

getElement("pause").addEventListener("click", () => {
  isPaused = !isPaused;
  updatePlayback(player.step);
});
getElement("scrubber").addEventListener("input", (event) => {
  isPaused = true;
  updatePlayback(Number(event.target.value));
});

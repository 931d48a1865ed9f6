// The takeover page: it paces live play, and passes control between the agent and the person.

import { callApiUntilAuthorized } from "./api.js";
import { getElement, setTexts } from "./dom.js";
import { formatActionName, formatScore } from "./format.js";
import { LiveConnection } from "./live-connection.js";
import { LiveInput } from "./live-input.js";

const MAX_FRAMES_PER_SECOND = 60;
const MAX_STEPS_PER_REQUEST = 64;
const MAX_PENDING_FRAMES = 4; // beyond this, a slow connection slows the game instead of delaying the keys
const RECONNECT_DELAY_MS = 1500;
const STATE_TEXTS = {
  ready: "The agent plays. When it goes wrong, press an action to take control and show it what to do. Then give control back.",
  connecting: "Connecting…",
  playing: "",
  held: "Paused",
  replaced: "Your link is in use in another tab.",
  no_actor: "No actor is free: the game is starting, or others are playing. It begins here as soon as one is.",
  unavailable: "The connection is lost. What is shown as saved is safe. Reconnecting…",
  paused: "",
  banned: "",
  unqualified: "Please answer some questions first. You can play once you have qualified.",
  unauthorized: "This link is revoked, or another run has this address.",
  done: "That is all. Thank you!",
  invalid: "The game cannot continue.",
};
const RESUMABLE_STATES = ["ready", "held", "replaced"];
const RETRIED_STATES = ["no_actor", "unavailable"];

const [session, liveStatus] = await Promise.all(["session", "live"].map((path) => callApiUntilAuthorized("GET", path)));
const canvas = getElement("canvas");
const speedSelect = getElement("speed");
let state, connection, frame, stepTimer;
let isControlling = false;
let leadIntervals = 0;
let nextStepTime = 0;
let savedStepCount = 0;

function setState(newState) {
  state = document.body.dataset.state = newState;
  setTexts({ "overlay-text": STATE_TEXTS[state], "pause-text": state === "held" ? "Resume" : "Pause" });
  setTexts({ start: state === "ready" ? "Start" : "Resume" });
  getElement("start").hidden = !RESUMABLE_STATES.includes(state);
  getElement("toggle-control").disabled = getElement("reset").disabled = state !== "playing";
  getElement("pause").disabled = !["playing", "held"].includes(state);
  if (["done", "paused", "banned"].includes(state)) location.replace("./"); // that page has the exit and its code
}

function setControlling(value) {
  isControlling = value;
  document.body.classList.toggle("controlling", value);
  if (!value) input.clearPresses();
  setTexts({ "toggle-text": value ? "Give control back" : "Take control" });
  renderFrameStatus();
}

function renderFrameStatus() {
  if (!frame) return;
  const { agent_action: action } = frame;
  const actionText = Array.isArray(action)
    ? action.map((value, index) => `${session.game.actions[index]} ${value.toFixed(1)}`).join(", ")
    : formatActionName(session.game.actions[action]);
  const controlText = liveStatus.controls.idle_action === null ? "You play: it waits for your key" : "You have control";
  setTexts({
    driver: frame.is_done ? "Game over" : isControlling ? controlText : "The agent is playing",
    score: `Score ${formatScore(frame.score)}`,
    "agent-action": frame.is_done ? "" : `Agent: ${actionText}`,
    "observation-text": frame.text,
  });
}

function renderProgress({ person_seconds: seconds }) {
  const time = `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
  setTexts({ "saved-summary": `${savedStepCount} new ${savedStepCount === 1 ? "step" : "steps"} saved · ${time} spent` });
}

/** Requests the next frame once it is due. New input makes it due early, so that a key shows at once. */
function advance() {
  clearTimeout(stepTimer);
  if (state !== "playing" || connection.pendingCount >= (frame.is_done ? 1 : MAX_PENDING_FRAMES)) return;
  const action = isControlling ? input.getAction() : null;
  if (isControlling && action === null) return;
  const speed = Number(speedSelect.value);
  const stepsPerSecond = session.game.steps_per_second * speed;
  const stepCount = Math.min(Math.ceil(stepsPerSecond / MAX_FRAMES_PER_SECOND), MAX_STEPS_PER_REQUEST);
  const intervalMs = (1000 * stepCount) / stepsPerSecond;
  const delayMs = nextStepTime - performance.now();
  if (delayMs > leadIntervals * intervalMs) {
    stepTimer = setTimeout(advance, Math.ceil(delayMs - leadIntervals * intervalMs));
    return;
  }
  connection.requestFrame({ kind: frame.is_done ? "reset" : "step", action, step_count: stepCount, speed });
  nextStepTime = (-delayMs > intervalMs ? performance.now() : nextStepTime) + intervalMs;
  leadIntervals = 0;
  input.clearPresses();
  stepTimer = setTimeout(advance, nextStepTime - performance.now());
}

function handleFrame(header, image) {
  if (canvas.width !== image.width || canvas.height !== image.height) Object.assign(canvas, { width: image.width, height: image.height });
  canvas.getContext("2d").drawImage(image, 0, 0);
  frame = header;
  if (frame.is_done) {
    nextStepTime = performance.now() + 1000 * liveStatus.episode_pause_seconds;
    setControlling(false);
  }
  if (!["playing", "held"].includes(state)) setState(document.hidden ? "held" : "playing");
  renderFrameStatus();
  advance();
}

function handleSaved({ progress, demonstrated_step_count: stepCount }) {
  savedStepCount += stepCount;
  renderProgress(progress);
}

function handleEnd({ reason, detail }) {
  connection = null;
  setControlling(false);
  if (reason === "invalid") setTexts({ notice: detail });
  const isHeld = reason === "idle" || (state === "held" && RETRIED_STATES.includes(reason));
  setState(isHeld ? "held" : reason);
  if (RETRIED_STATES.includes(state)) setTimeout(connect, RECONNECT_DELAY_MS);
}

function connect() {
  connection = new LiveConnection({ onFrame: handleFrame, onSaved: handleSaved, onEnd: handleEnd });
}

function togglePause() {
  if (state === "playing") return setState("held");
  if (!RESUMABLE_STATES.includes(state)) return;
  getElement("viewport").focus({ preventScroll: true });
  input.clearPresses();
  setState(connection ? "playing" : "connecting");
  if (connection) advance();
  else connect();
}

function toggleControl() {
  if (state !== "playing") return togglePause();
  setControlling(!isControlling && !frame.is_done);
  advance();
}

function handleInputChange(isPress) {
  if (state !== "playing" || frame.is_done) return;
  if (isPress && !isControlling) setControlling(true);
  // A press may lead by more than a release, which would otherwise use up the lead of the next press.
  leadIntervals = isControlling ? Math.max(leadIntervals, isPress ? 2 : 1) : 0;
  advance();
}

function resetEpisode() {
  if (state !== "playing") return;
  setControlling(false);
  connection.requestFrame({ kind: "reset" });
}

function shiftSpeed(indexOffset) {
  speedSelect.selectedIndex = Math.max(0, Math.min(speedSelect.length - 1, speedSelect.selectedIndex + indexOffset));
}

const input = new LiveInput(liveStatus.controls, handleInputChange, {
  Enter: toggleControl,
  KeyP: togglePause,
  KeyN: resetEpisode,
  "-": () => shiftSpeed(-1),
  "+": () => shiftSpeed(1),
  "=": () => shiftSpeed(1),
});
const clickHandlers = { start: togglePause, pause: togglePause, "toggle-control": toggleControl, reset: resetEpisode };
for (const [id, onClick] of Object.entries(clickHandlers)) getElement(id).addEventListener("click", onClick);
document.addEventListener("visibilitychange", () => document.hidden && state === "playing" && togglePause());

speedSelect.value = liveStatus.default_speed;
setTexts({ "env-name": session.game.name, instructions: session.game.instructions });
getElement("questions-link").hidden = session.feedback.every((type) => type === "takeover");
getElement("quota-note").hidden = session.quota === null;
renderProgress(session.tally);
setState(session.state === "open" ? "ready" : session.state);
getElement("start").focus();

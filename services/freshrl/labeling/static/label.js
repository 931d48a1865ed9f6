// Entry point and state machine of the labeler's page. The state is mirrored in `body[data-state]`:
//
//   loading  No task has been downloaded yet.
//   empty    The server has no task.
//   playing  The clip is playing up to the next question.
//   reading  A new question is displayed but input is disabled, so that a double tap cannot answer it.
//   asking   The only state that accepts an answer, so that a slow reaction cannot label the wrong step.
//   sending  Waiting for the server to confirm the answers that fill the quota.
//   closed   The labeler is paused or done.
//
// Each feedback type has a widget, whose elements have `data-widget="TYPE"`. It is constructed with `page`, and has:
//
//   controls                 Its buttons, as `bindControls` takes them.
//   player                   The `ClipPlayer` that the playback controls drive. Set by `load(task)` at the latest.
//   loopsPlayer              True if `startLoop` moves `player`, so that seeking has to pause it.
//   startQuestion(question)  Returns the step up to which `player` plays before the question is shown.
//   getShownQuestion()       The `{ step, kind }` that an answer would now be about.
//   needsPlayback(question)  True if unpausing has to play to `question` again.
//   startLoop(isPaused)      Animates while a question is shown, until `stopLoop()`.
//   render({ isQuestionShown, isAsking })

import { callApiUntilAuthorized } from "./api.js";
import { BinaryWidget } from "./binary-widget.js";
import { ComparisonWidget } from "./comparison-widget.js";
import { bindControls, getSpeedFactor, restoreFocus } from "./controls.js";
import { getElement, setTexts, showMatchingElements } from "./dom.js";
import { EditHistory } from "./edits.js";
import { renderInstructions } from "./instructions.js";
import { Outbox, REVERSIBLE_STATUSES } from "./outbox.js";
import { pollScores, renderCompletion, renderProgress } from "./progress.js";
import { TaskPrefetcher } from "./task-prefetcher.js";

const MAX_FULL_SPEED_STEPS_PER_SECOND = 7.5; // a faster environment plays at half speed by default
const INPUT_DELAY_MS = 350; // longer than a double tap, and shorter than it takes to judge a question
const IDLE_TITLES = { empty: "No clip is waiting", sending: "Sending your last answers…" };

let session = await callApiUntilAuthorized("GET", "session");
let state = "loading";
let isPaused = matchMedia("(prefers-reduced-motion)").matches;
let isSeekPaused = false; // unlike `isPaused`, it ends with the question
let skipDelayTimer = null; // set for INPUT_DELAY_MS after a clip is loaded

const { game: envSpec } = session;
const commentInput = getElement("comment");
const instructionsDialog = getElement("instructions-dialog");
const page = {
  envSpec,
  getStepsPerSecond: () => getSpeedFactor() * envSpec.steps_per_second,
  render: renderPage,
  showQuestion: () => enterState("asking"),
  submitAnswer,
};
const widgets = { binary: new BinaryWidget(page), comparison: new ComparisonWidget(page) };
let widget = widgets.binary;
const outbox = new Outbox(session.key, {
  onResponse(progress) {
    if (!progress) return;
    session.tally = progress;
    renderProgress(session);
    if (state !== "sending" && isQuotaReached()) refreshSession();
  },
  onRejection(error) {
    setTexts({ notice: `An answer was not accepted: ${error.message}` });
    if (REVERSIBLE_STATUSES.includes(error.status)) refreshSession();
  },
});
const editHistory = new EditHistory(outbox);
const prefetcher = new TaskPrefetcher(outbox, {
  async onTaskReady() {
    if (state === "closed") await refreshSession();
    if (state !== "closed") showNextClip();
  },
  onQueueEmpty: refreshSession,
  onLoadError: () => setTexts({ notice: "A clip could not be shown, and was skipped." }),
});

const isQuestionShown = () => ["reading", "asking"].includes(state);
const isAnimating = () => state === "playing" || !(isPaused || isSeekPaused);

/** Includes undelivered answers, so that an offline page asks no question that the quota would reject. */
function isQuotaReached() {
  const pendingCount = outbox.getPendingRequests().reduce((sum, { quotaChange = 0 }) => sum + quotaChange, 0);
  return session.quota !== null && session.tally.answered + pendingCount >= session.quota;
}

function enterState(nextState) {
  document.body.dataset.state = state = nextState;
  if (isQuestionShown()) widget.startLoop(!isAnimating());
  else widget.stopLoop();
  renderPage();
}

function stopPlayback() {
  widget.player?.stop();
  widget.stopLoop();
}

/** Without a `feedbackType`, the run asks no questions, and no widget is displayed. */
function selectWidget(feedbackType) {
  stopPlayback();
  widget = widgets[feedbackType] ?? widget;
  document.body.dataset.activeWidget = feedbackType ?? "none";
  showMatchingElements("widget", [feedbackType]);
}

function renderPage() {
  const isClipShown = state === "playing" || isQuestionShown();
  for (const button of document.querySelectorAll(".verdicts button")) button.disabled = state !== "asking";
  for (const id of ["replay", "pause", "back", "forward", "scrubber", "range"]) getElement(id).disabled = !isClipShown;
  getElement("skip").disabled = !isClipShown || skipDelayTimer !== null;
  getElement("undo").disabled = !editHistory.canUndo || state === "sending";
  setTexts({ "pause-text": isAnimating() ? "Pause" : "Play" });
  if (isClipShown) {
    widget.render({ isQuestionShown: isQuestionShown(), isAsking: state === "asking" });
    Object.assign(getElement("scrubber"), { max: widget.player.steps.length - 1, value: widget.player.frameIndex });
  } else {
    setTexts({ question: IDLE_TITLES[state] ?? "Loading…", "clip-position": "", "observation-text": "" });
  }
  restoreFocus();
}

async function refreshSession() {
  await outbox.drained;
  session = await callApiUntilAuthorized("GET", "session");
  renderProgress(session);
  if (session.state !== "open") return closePage();
  if (state === "closed") {
    setTexts({ notice: "" });
    outbox.retryRejectedRequests();
    prefetcher.discardTasks(); // a prefetched task would ask the retried questions again
  }
  if (!prefetcher.currentTask) enterState("empty");
  else if (state === "sending") playToQuestion(widget.player.step);
}

/** Disables input until the outbox is drained and the server has reported whether more answers are needed. */
function waitForDelivery() {
  stopPlayback();
  enterState("sending");
  return refreshSession();
}

function closePage() {
  stopPlayback();
  prefetcher.discardTasks();
  editHistory.clear();
  commentInput.value = "";
  if (outbox.getPendingRequests().length) return waitForDelivery();
  enterState("closed");
  renderCompletion(session, outbox.getRejectedRequests());
}

function loadClip(task) {
  selectWidget(task.details.segments.length ? "comparison" : "binary");
  widget.load(task);
  clearTimeout(skipDelayTimer);
  skipDelayTimer = setTimeout(() => {
    skipDelayTimer = null;
    renderPage();
  }, INPUT_DELAY_MS);
}

function showNextClip() {
  stopPlayback();
  if (prefetcher.currentTask) commentInput.value = "";
  const task = prefetcher.advanceTask();
  if (!task) return isQuotaReached() ? waitForDelivery() : enterState("loading");
  loadClip(task);
  playToQuestion(0);
}

function playToQuestion(startStep) {
  const [question] = prefetcher.currentTask.questions;
  if (!question) return showNextClip();
  return isQuotaReached() ? waitForDelivery() : askQuestion(question, startStep);
}

async function askQuestion(question, startStep) {
  const lastStep = widget.startQuestion(question);
  isSeekPaused = false;
  enterState("playing");
  if (!(await widget.player.play(Math.min(startStep, lastStep), lastStep))) return;
  enterState("reading");
  if (!(await widget.player.holdFrame(INPUT_DELAY_MS))) return;
  document.body.dataset.state = state = "asking"; // `enterState` would restart the widget's loop
  renderPage();
}

/** The state that `undoEdit` restores. */
function captureViewState() {
  const question = isQuestionShown() ? widget.getShownQuestion() : prefetcher.currentTask.questions[0];
  return { question, step: widget.player.step, comment: commentInput.value };
}

/** `target` is the `{ step, kind }` that is answered. */
function submitAnswer(target, answer, description) {
  const comment = commentInput.value.replace(/[\s\p{Cc}\p{Cs}]+/gu, " ").trim() || undefined;
  editHistory.recordAnswer(prefetcher.currentTask, target, { ...answer, comment }, captureViewState());
  commentInput.value = "";
  setTexts({ notice: "", "last-edit": `Last: ${description}` });
  playToQuestion(widget.player.step);
}

function skipClip() {
  editHistory.recordSkip(prefetcher.currentTask, captureViewState());
  setTexts({ "last-edit": "Last: skipped" });
  showNextClip();
}

function undoEdit() {
  const { task, viewState } = editHistory.undoLastEdit();
  setTexts({ "last-edit": "Taken back" });
  commentInput.value = viewState.comment;
  prefetcher.restoreTask(task);
  loadClip(task);
  askQuestion(viewState.question, viewState.step);
}

function seekToFrame(frameIndex) {
  widget.player.seekFrame(frameIndex);
  isSeekPaused = widget.loopsPlayer;
  enterState("asking");
}

/** Pausing before a question's step stops at the current step, which can then be labeled. */
function togglePause() {
  isPaused = isAnimating();
  isSeekPaused = false;
  if (!isPaused && widget.needsPlayback(prefetcher.currentTask.questions[0])) return playToQuestion(widget.player.step);
  widget.player.stop();
  enterState("asking");
}

const COMMON_CONTROLS = [
  { id: "skip", key: "s", onClick: skipClip },
  { id: "undo", key: "u", onClick: undoEdit },
  { id: "replay", key: "r", onClick: () => playToQuestion(0) },
  { id: "pause", key: "p", onClick: togglePause },
  { id: "back", key: "arrowleft", onClick: () => seekToFrame(widget.player.frameIndex - 1) },
  { id: "forward", key: "arrowright", onClick: () => seekToFrame(widget.player.frameIndex + 1) },
  { id: "help", key: "h", onClick: () => instructionsDialog.showModal() },
];

bindControls(
  [...COMMON_CONTROLS, ...Object.values(widgets).flatMap(({ controls }) => controls)],
  envSpec.steps_per_second > MAX_FULL_SPEED_STEPS_PER_SECOND ? 0.5 : 1,
);
showMatchingElements("feedback", session.feedback);
selectWidget(session.feedback.find((type) => type in widgets));
getElement("scrubber").addEventListener("input", (event) => seekToFrame(Number(event.target.value)));
instructionsDialog.addEventListener("close", () => prefetcher.currentTask && playToQuestion(0));

setTexts({ "env-name": envSpec.name, "labeler-name": session.name });
renderInstructions(envSpec);
renderProgress(session);
if (session.state === "open" && !session.tally.answered) instructionsDialog.showModal();
if (session.state === "open") outbox.retryRejectedRequests();
renderPage();
pollScores();
prefetcher.runLoop();

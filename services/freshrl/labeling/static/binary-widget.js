// Good or bad: for the action or the state at one step or over a range of steps, and with an optional better action.

import { createActionButtons } from "./action-buttons.js";
import { ActionSliders } from "./action-sliders.js";
import { ClipPlayer } from "./clip-player.js";
import { getElement, setTexts, showMatchingElements } from "./dom.js";
import { formatActionName, formatActionWithArrow, isUnnamedAction } from "./format.js";

const LOOKAHEAD_SECONDS = 2;
const MAX_BADGE_DIMENSIONS = 2;
const OTHER_KIND = { action: "state", state: "action" };

/** label.js documents the interface of a widget. */
export class BinaryWidget {
  loopsPlayer = false;
  #kind = "action";
  #rangeAnchor = null; // one end of the range that is being selected; the displayed step is the other

  constructor(page) {
    const { envSpec } = page;
    Object.assign(this, { page, envSpec });
    this.player = new ClipPlayer(getElement("canvas"), page.getStepsPerSecond, page.render);
    this.lookaheadPlayer = new ClipPlayer(getElement("lookahead"), page.getStepsPerSecond);
    this.sliders = envSpec.bounds && new ActionSliders(envSpec, page.render);
    this.controls = [
      { id: "good", key: "g", onClick: () => this.#submit(this.#kind, { verdict: "good" }) },
      { id: "bad", key: "b", onClick: () => this.#submit(this.#kind, { verdict: "bad" }) },
      { id: "not-sure", key: "n", onClick: () => this.#submit(this.#kind, { verdict: "unsure" }) },
      { id: "other-good", key: "j", onClick: () => this.#submit(OTHER_KIND[this.#kind], { verdict: "good" }) },
      { id: "other-bad", key: "k", onClick: () => this.#submit(OTHER_KIND[this.#kind], { verdict: "bad" }) },
      { id: "range", key: "m", onClick: () => this.#toggleRange() },
      ...this.#createCorrectionControls(),
    ];
    showMatchingElements("action-space", [envSpec.bounds ? "continuous" : "discrete"]);
  }

  load(task) {
    const { rendered_steps: steps, playfield: crop } = task.details;
    this.task = task;
    this.player.load(task.spriteSheet, steps, { crop, lastStep: task.actions.length - 1 }); // the last frame has no label
    this.lookaheadPlayer.load(task.spriteSheet, steps, { crop });
    getElement("viewports").classList.toggle("wide", this.player.isWide);
  }

  startQuestion({ step, kind }) {
    [this.#kind, this.#rangeAnchor] = [kind, null];
    this.sliders?.reset();
    return step;
  }

  getShownQuestion() {
    return { step: this.player.step, kind: this.#kind };
  }

  needsPlayback(question) {
    return this.player.step !== question.step && this.#rangeAnchor === null;
  }

  /** The small view shows what followed the displayed step, or the selected range. */
  startLoop(isPaused) {
    const { step } = this.player;
    const [firstStep, lastStep] = this.#getRange() ?? [step, step + Math.ceil(LOOKAHEAD_SECONDS * this.envSpec.steps_per_second)];
    if (isPaused) this.lookaheadPlayer.seek(lastStep);
    else this.lookaheadPlayer.loop(firstStep, lastStep);
  }

  stopLoop() {
    this.lookaheadPlayer.stop();
  }

  render({ isQuestionShown, isAsking }) {
    const { task, player } = this;
    const isSelectingRange = this.#rangeAnchor !== null;
    const asksAboutState = this.#kind === "state" && isQuestionShown;
    setTexts({
      question: isQuestionShown ? this.#formatQuestion() : "Watch…",
      "action-badge": asksAboutState ? "This state" : this.#formatAction(),
      "observation-text": task.details.texts[player.step] ?? "",
      "clip-position": `Step ${player.step + 1} of ${task.actions.length} · questions left in this clip: ${task.questions.length}`,
      "lookahead-caption": this.#getRange() ? "The range" : "What followed",
      "other-good-text": `Good ${OTHER_KIND[this.#kind]}`,
      "other-bad-text": `Bad ${OTHER_KIND[this.#kind]}`,
    });
    getElement("range").ariaPressed = isSelectingRange;
    getElement("action-badge").classList.toggle("vector", Boolean(this.sliders) && !asksAboutState);
    this.#renderCorrectionControls(isAsking && !isSelectingRange);
  }

  #createCorrectionControls() {
    const submitCorrection = (fields) => this.#submit("action", { verdict: "bad", ...fields });
    if (!this.sliders) return createActionButtons(this.envSpec.actions, (actionIndex) => submitCorrection({ better: actionIndex }));
    return [{ id: "correct", key: "c", onClick: () => submitCorrection({ better_vector: this.sliders.values }) }];
  }

  #renderCorrectionControls(isEnabled) {
    const { task, player, sliders } = this;
    if (sliders) {
      sliders.render(task.details.continuous_actions[player.step], isEnabled);
      getElement("correct").disabled = !isEnabled || !sliders.isEdited;
    } else {
      for (const button of getElement("better-actions").children) {
        button.disabled = !isEnabled || button.id === `better-${task.actions[player.step]}`;
      }
    }
  }

  #formatAction() {
    const { task, player, sliders } = this;
    if (!sliders) return formatActionWithArrow(this.envSpec.actions[task.actions[player.step]]);
    const action = task.details.continuous_actions[player.step];
    return action.length <= MAX_BADGE_DIMENSIONS ? sliders.formatAction(action) : "";
  }

  #formatQuestion() {
    const range = this.#getRange();
    if (range) return `Are ${this.#kind}s ${range[0] + 1} to ${range[1] + 1} good?`;
    if (this.#rangeAnchor !== null) return "Move to the range's other end";
    if (this.#kind === "state") return "Is this a good state to be in?";
    if (this.sliders) return "Is this a good action here?";
    const actionName = this.envSpec.actions[this.task.actions[this.player.step]];
    return `Is ${formatActionName(actionName)} a good ${isUnnamedAction(actionName) ? "choice" : "action"} here?`;
  }

  /** `[firstStep, lastStep]`, or null unless more than one step is selected. */
  #getRange() {
    const ends = [this.#rangeAnchor ?? this.player.step, this.player.step];
    return ends[0] === ends[1] ? null : ends.sort((a, b) => a - b);
  }

  /** Canceling returns to the step at which the range was started. */
  #toggleRange() {
    const anchor = this.#rangeAnchor;
    this.#rangeAnchor = anchor === null ? this.player.step : null;
    this.player.seek(anchor ?? this.player.step);
    this.page.showQuestion();
  }

  #submit(kind, answer) {
    const [step, lastStep] = this.#getRange() ?? [this.player.step];
    const subject = lastStep === undefined ? kind : `${lastStep - step + 1} ${kind}s`;
    const description = `${subject} ${answer.verdict === "unsure" ? "not sure" : answer.verdict}`;
    this.page.submitAnswer({ step, kind }, { ...answer, last_step: lastStep }, description);
  }
}

// Which of two clips is better. They are the two segments of one task, and play side by side on one clock.

import { ClipPlayer } from "./clip-player.js";
import { getElement, setTexts } from "./dom.js";

const QUESTION = { step: 0, kind: "comparison" };
const ANSWERS = [
  { id: "first", key: "1", verdict: "first", description: "clip 1 better" },
  { id: "second", key: "2", verdict: "second", description: "clip 2 better" },
  { id: "equal", key: "e", verdict: "equal", description: "equal" },
  { id: "pair-not-sure", key: "n", verdict: "unsure", description: "not sure" },
];

/** label.js documents the interface of a widget. */
export class ComparisonWidget {
  loopsPlayer = true;

  constructor(page) {
    this.sides = ["first", "second"].map((name) => {
      const player = new ClipPlayer(getElement(`${name}-canvas`), page.getStepsPerSecond, () => player === this.player && page.render());
      return { name, player };
    });
    this.controls = ANSWERS.map(({ id, key, verdict, description }) => ({
      id,
      key,
      onClick: () => page.submitAnswer(QUESTION, { verdict }, description),
    }));
  }

  /** The longer segment's player keeps the time, and `render` seeks the other one. */
  load({ spriteSheet, details }) {
    for (const [index, side] of this.sides.entries()) {
      const [start, stop] = details.segments[index];
      Object.assign(side, { start, stepCount: stop - start });
      side.player.load(spriteSheet, details.rendered_steps, { crop: details.playfield, firstStep: start, lastStep: stop - 1 });
    }
    this.leader = this.sides.toSorted((a, b) => b.stepCount - a.stepCount)[0];
    Object.assign(this, { player: this.leader.player, texts: details.texts });
    getElement("pair-viewports").classList.toggle("wide", this.player.isWide);
  }

  startQuestion() {
    return this.player.steps.at(-1);
  }

  getShownQuestion() {
    return QUESTION;
  }

  needsPlayback() {
    return false;
  }

  startLoop(isPaused) {
    if (!isPaused) this.player.loop(0, Infinity, this.player.step);
  }

  stopLoop() {
    this.player?.stop();
  }

  render({ isQuestionShown }) {
    const offset = this.player.step - this.leader.start;
    for (const { name, player, start, stepCount } of this.sides) {
      if (player !== this.player) player.seek(start + offset);
      setTexts({ [`${name}-caption`]: `${this.texts[player.step] ?? ""}${offset < stepCount ? "" : " (ended)"}` });
    }
    setTexts({
      question: isQuestionShown ? "Which clip is better?" : "Watch both…",
      "clip-position": `Step ${offset + 1} of ${this.leader.stepCount}`,
    });
  }
}

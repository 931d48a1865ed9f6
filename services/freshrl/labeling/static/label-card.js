// One label in the label browser, with its picture and the controls that edit it. It shows only confirmed values.

import { callApi } from "./api.js";
import { createElement, getElement } from "./dom.js";
import { formatActionName } from "./format.js";
import * as text from "./label-text.js";

const LABELS_PATH = "owner/label-browser/labels";
const PICTURE_TIMEOUT_MS = 30_000;

export const fetchLabels = (ids) => callApi("GET", `${LABELS_PATH}?${new URLSearchParams(ids.map((id) => ["id", id]))}`);

export class LabelCard {
  element = getElement("label-card").content.firstElementChild.cloneNode(true);
  #form = this.element.querySelector("form");
  #context = null;
  #isPlaying = false;
  #lastEdit = Promise.resolve(); // edits are sent in order, so a retry cannot overwrite a later one

  constructor(label, envSpec) {
    Object.assign(this, { label, envSpec });
    this.element.dataset.id = label.id;
    this.verdictButtons = (label.verdicts.length > 1 ? label.verdicts : []).map((verdict) =>
      createElement("button", { value: verdict, onclick: () => this.#setVerdict(verdict) }, text.VERDICT_NAMES[verdict]),
    );
    this.withdrawButton = createElement("button", { onclick: () => this.#edit({}, !this.label.withdrawn) });
    this.#getField("verdicts").append(...this.verdictButtons, this.withdrawButton);
    this.#getField("play").addEventListener("click", () => this.#loadPicture(!this.#isPlaying));
    const actionOptions = envSpec.actions.map((name, index) => new Option(formatActionName(name), index));
    this.#form.elements.better.append(...actionOptions.toSpliced(label.action, 1));
    this.#form.addEventListener("submit", (event) => this.#submitForm(event));
    this.#render();
    this.#loadPicture(false);
  }

  #getField(name) {
    return this.element.querySelector(`[data-field="${name}"]`);
  }

  #render() {
    const { label, envSpec } = this;
    const hasForm = !["comparison", "takeover"].includes(label.kind);
    const texts = {
      title: text.formatValue(label, label, envSpec),
      subject: text.formatSubject(label, this.#context, envSpec),
      author: text.formatAuthor(label),
      belief: text.formatBelief(label),
      others: text.formatOthers(label),
      comment: label.answer.comment ? `“${label.answer.comment}”` : "",
      more: [hasForm && "Details", label.history.length && `History (${label.history.length})`].filter(Boolean).join(" · "),
    };
    for (const [name, value] of Object.entries(texts)) this.#getField(name).textContent = value;
    this.#getField("belief").classList.toggle("disagrees", text.disagreesWithFnn(label));
    this.#getField("others").classList.toggle("disagrees", text.disagreesWithLabeler(label));
    this.element.classList.toggle("withdrawn", label.withdrawn);
    for (const button of this.verdictButtons) button.ariaPressed = !label.withdrawn && button.value === label.answer.verdict;
    this.withdrawButton.textContent = label.withdrawn ? "Restore" : "Withdraw";
    const historyTexts = label.history.map((past) => `${text.formatValue(label, past, envSpec)}, until ${text.formatTime(past.replaced_at)}`);
    this.#getField("history").replaceChildren(...historyTexts.map((entry) => createElement("li", {}, entry)));
    this.element.querySelector("details").hidden = !texts.more;
    this.#form.hidden = !hasForm;
    this.#renderForm();
  }

  #renderForm() {
    const { answer, kind, step, step_count: stepCount } = this.label;
    const { last_step: lastStep, better, better_vector: betterVector } = this.#form.elements;
    const isCorrectable = kind === "action" && answer.verdict === "bad";
    Object.assign(lastStep, { min: step + 1, max: stepCount, value: (answer.last_step ?? step) + 1 });
    better.value = answer.better ?? "";
    betterVector.value = answer.better_vector?.join(" ") ?? "";
    better.parentElement.hidden = !isCorrectable || Boolean(this.envSpec.bounds);
    betterVector.parentElement.hidden = !isCorrectable || !this.envSpec.bounds;
  }

  async #loadPicture(isPlaying) {
    this.#isPlaying = isPlaying;
    this.#getField("play").textContent = isPlaying ? "Stop" : "Play";
    try {
      const path = `${LABELS_PATH}/${this.label.id}/context?animated=${isPlaying}`;
      this.#context = await callApi("GET", path, { timeoutMs: PICTURE_TIMEOUT_MS });
    } catch (error) {
      this.#getField("picture-error").textContent = `The clip cannot be read: ${error.message}`;
      return;
    }
    const subject = text.formatSubject(this.label, this.#context, this.envSpec);
    this.#getField("subject").textContent = subject;
    if (!this.#context.png) this.#getField("picture-error").textContent = "The clip has no pictures.";
    else if (isPlaying === this.#isPlaying) {
      Object.assign(this.element.querySelector("img"), { src: `data:image/png;base64,${this.#context.png}`, alt: subject, hidden: false });
      this.#getField("play").hidden = false;
    }
  }

  #setVerdict(verdict) {
    this.#edit(verdict === "bad" ? { verdict } : { verdict, better: null, better_vector: null }, false);
  }

  #submitForm(event) {
    event.preventDefault();
    const { last_step: lastStepInput, better, better_vector: betterVector } = this.#form.elements;
    const lastStep = lastStepInput.valueAsNumber - 1;
    const fields = {
      last_step: lastStep === this.label.step ? null : lastStep,
      better: better.value ? Number(better.value) : null,
      better_vector: betterVector.value.match(/[^\s,[\]]+/g)?.map(Number) ?? null,
    };
    this.#edit(fields, this.label.withdrawn);
  }

  #edit(answerFields, withdrawn) {
    this.#lastEdit = this.#lastEdit.then(async () => {
      const { id, answer } = this.label;
      try {
        await callApi("PUT", `${LABELS_PATH}/${id}`, { body: { answer: { ...answer, ...answerFields }, withdrawn } });
        [this.label = { ...this.label, withdrawn }] = await fetchLabels([id]); // a banned labeler's withdrawn label is omitted
        this.#getField("error").textContent = "";
        this.#render();
      } catch (error) {
        this.#getField("error").textContent = `Not saved: ${error.message}`;
      }
    });
  }
}

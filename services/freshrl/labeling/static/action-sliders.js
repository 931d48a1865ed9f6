// Shows a continuous action with one slider per dimension, on which the labeler can correct it.

import { createElement, getElement } from "./dom.js";
import { formatActionValue, isUnnamedAction } from "./format.js";

const SLIDER_INTERVALS = 40;

export class ActionSliders {
  /** The displayed action. A dimension that was not dragged keeps its exact value. */
  values = [];
  #takenAction = null;

  constructor({ actions: names, bounds }, onInput) {
    this.bounds = bounds;
    this.names = names.map((name) => (isUnnamedAction(name) ? `value ${name}` : name));
    this.rows = bounds.map(([min, max], index) => {
      const slider = createElement("input", { type: "range", min, max, step: (max - min) / SLIDER_INTERVALS });
      const valueText = createElement("span", { ariaHidden: "true" });
      slider.addEventListener("input", () => {
        this.values[index] = Math.max(min, Math.min(max, slider.valueAsNumber)); // the slider rounds its bounds
        onInput();
      });
      getElement("action-vector").append(createElement("label", {}, createElement("span", {}, this.names[index]), slider, valueText));
      return { slider, valueText };
    });
  }

  get isEdited() {
    return this.values.some((value, index) => value !== this.#takenAction[index]);
  }

  /** Discards the correction at the next `render`. */
  reset() {
    this.#takenAction = null;
  }

  /** Keeps the correction as long as `takenAction` is the same array. */
  render(takenAction, isEnabled) {
    if (takenAction !== this.#takenAction) [this.#takenAction, this.values] = [takenAction, [...takenAction]];
    for (const [index, { slider, valueText }] of this.rows.entries()) {
      valueText.textContent = formatActionValue(this.values[index], this.bounds[index]);
      Object.assign(slider, { value: this.values[index], ariaValueText: valueText.textContent, disabled: !isEnabled });
    }
  }

  formatAction(action) {
    return action.map((value, index) => `${this.names[index]} ${formatActionValue(value, this.bounds[index])}`).join(" · ");
  }
}

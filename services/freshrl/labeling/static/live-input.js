// The buttons of live play, held by keyboard, gamepad or touch, and the action that they select.

import { createElement, getElement } from "./dom.js";
import { formatActionName } from "./format.js";
import { watchGamepads } from "./live-gamepad.js";

const PRESSED_VALUE = 0.4;
const KEY_SYMBOLS = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓" };

export class LiveInput {
  #values = new Map(); // button index -> value from 0 to 1, in the order of pressing
  #unsampledPresses = new Set(); // so that a press between two steps is not lost
  #layout;
  #elements;
  #onChange;

  /**
   * `layout` is a `ControlLayout`. `onChange(isPress)` follows each change of a button, and `shortcuts` maps other
   * keys to functions.
   */
  constructor(layout, onChange, shortcuts) {
    this.#layout = layout;
    this.#onChange = onChange;
    this.#elements = layout.buttons.map((button, index) => this.#createButton(button, index));
    const findButton = (code) => layout.buttons.findIndex(({ key }) => key === code);

    addEventListener("keydown", (event) => {
      const index = findButton(event.code);
      const shortcut = shortcuts[event.key] ?? shortcuts[event.code];
      const activatesElement = event.key === "Enter" && event.target.matches("button, a, select");
      if (event.ctrlKey || event.metaKey || event.altKey || activatesElement || (index < 0 && !shortcut)) return;
      event.preventDefault();
      getElement("viewport").focus({ preventScroll: true }); // so that Enter does not click the last button used
      if (event.repeat) return;
      if (index < 0) shortcut();
      else this.#setValue(index, 1);
    });
    addEventListener("keyup", (event) => this.#setValue(findButton(event.code), 0));
    addEventListener("blur", () => [...this.#values.keys()].forEach((index) => this.#setValue(index, 0)));
    watchGamepads((key, value, previousValue) => {
      if (value && !previousValue) shortcuts[key]?.();
      this.#setValue(findButton(key), value);
    });
  }

  /** The selected action. Null if there is none, because no button is held and the environment has no idle action. */
  getAction() {
    const { buttons, chords, idle_action: idleAction } = this.#layout;
    const values = new Map([...[...this.#unsampledPresses].map((index) => [index, 1]), ...this.#values]);
    if (Array.isArray(idleAction)) {
      const action = [...idleAction];
      for (const [index, value] of values) action[buttons[index].dimension] += value * buttons[index].offset;
      return action;
    }
    const pressed = [...values.keys()].filter((index) => values.get(index) >= PRESSED_VALUE);
    // The largest chord wins, and then the one with the most recent press.
    const getRank = (chord) => chord.length * buttons.length + Math.max(...chord.map((index) => pressed.indexOf(index)));
    const heldChords = chords.filter((chord) => chord.length && chord.every((index) => pressed.includes(index)));
    return heldChords.length ? chords.indexOf(heldChords.sort((a, b) => getRank(b) - getRank(a))[0]) : idleAction;
  }

  clearPresses() {
    this.#unsampledPresses.clear();
  }

  #setValue(index, value) {
    const previousValue = this.#values.get(index) ?? 0;
    if (index < 0 || value === previousValue) return;
    if (value) this.#values.set(index, value);
    else this.#values.delete(index);
    const isPress = value >= PRESSED_VALUE && previousValue < PRESSED_VALUE;
    if (isPress) this.#unsampledPresses.add(index);
    this.#elements[index].classList.toggle("held", value >= PRESSED_VALUE);
    this.#onChange(isPress);
  }

  #createButton({ label, key }, index) {
    const keyName = key ? createElement("kbd", {}, KEY_SYMBOLS[key] ?? key.replace(/^(Key|Digit)/, "")) : "";
    const element = createElement("button", {}, keyName, ` ${formatActionName(label)}`);
    element.dataset.key = key;
    element.addEventListener("pointerdown", (event) => {
      element.setPointerCapture(event.pointerId);
      this.#setValue(index, 1);
    });
    element.addEventListener("lostpointercapture", () => this.#setValue(index, 0));
    element.addEventListener("mousedown", (event) => event.preventDefault()); // it must not take the focus
    element.addEventListener("contextmenu", (event) => event.preventDefault()); // a long touch
    element.addEventListener("click", ({ detail: clickCount }) => {
      if (!clickCount) [1, 0].forEach((value) => this.#setValue(index, value)); // by keyboard or screen reader
    });
    getElement(key in KEY_SYMBOLS ? "direction-pad" : "other-buttons").append(element);
    return element;
  }
}

// Click handlers, keyboard shortcuts and focus of the labeler's page, and the persisted playback speed.

import { getElement } from "./dom.js";

const SPEED_OFFSETS_BY_KEY = { "+": 1, "=": 1, "-": -1 };

const speedSelect = getElement("speed");
let lastFocusedElement = null;

export const getSpeedFactor = () => Number(speedSelect.value);

/** A button loses the focus while it is disabled, as the answer buttons are during playback. */
export function restoreFocus() {
  const isFocusLost = document.activeElement === document.body && lastFocusedElement?.matches("button:enabled");
  if (isFocusLost) lastFocusedElement.focus({ preventScroll: true });
}

function saveSpeed() {
  localStorage.speed = speedSelect.value;
}

function shiftSpeed(indexOffset) {
  speedSelect.selectedIndex = Math.max(0, Math.min(speedSelect.length - 1, speedSelect.selectedIndex + indexOffset));
  saveSpeed();
}

/**
 * `controls` holds `{ id, key, onClick }`. A key clicks its button, so disabling a button or hiding its widget
 * disables its shortcut.
 */
export function bindControls(controls, defaultSpeedFactor) {
  for (const { id, onClick } of controls) getElement(id).addEventListener("click", onClick);
  const hasSavedSpeed = [...speedSelect.options].some(({ value }) => value === localStorage.speed);
  speedSelect.value = hasSavedSpeed ? localStorage.speed : defaultSpeedFactor;
  speedSelect.addEventListener("change", saveSpeed);

  addEventListener("focusin", (event) => (lastFocusedElement = event.target));
  addEventListener("keydown", (event) => {
    if (event.target.matches("#comment, #action-filter")) {
      if (["Enter", "Escape"].includes(event.key)) getElement("question").focus();
      return;
    }
    if (event.target.matches("#action-vector input") && event.key.startsWith("Arrow")) return;
    if (event.repeat && event.key === "Enter") event.preventDefault(); // a held key would answer every question
    if (event.ctrlKey || event.metaKey || event.altKey || getElement("instructions-dialog").open) return;
    const speedOffset = SPEED_OFFSETS_BY_KEY[event.key];
    if (speedOffset) shiftSpeed(speedOffset);
    const control = controls.find(({ id, key }) => key === event.key.toLowerCase() && !getElement(id).closest("[data-widget][hidden]"));
    if (!control || document.body.dataset.state === "closed") return;
    event.preventDefault();
    if (!event.repeat || event.key.startsWith("Arrow")) getElement(control.id).click();
  });
}

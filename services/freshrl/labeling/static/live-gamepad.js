// Reads gamepads with the standard mapping, and reports their controls as keys with values from 0 to 1.

const POLL_INTERVAL_MS = 8;
const DEAD_ZONE = 0.2;
const BUTTONS_BY_KEY = { Space: 0, Digit1: 1, Digit2: 2, Digit3: 3, Digit4: 4, Digit5: 5, KeyP: 8, Enter: 9, ArrowUp: 12, ArrowDown: 13, ArrowLeft: 14, ArrowRight: 15 };
const KEYS_BY_AXIS = [["ArrowLeft", "ArrowRight"], ["ArrowUp", "ArrowDown"], ["KeyA", "KeyD"], ["KeyW", "KeyS"]];

function readGamepads() {
  const values = new Map();
  const addValue = (key, value) => value > 0 && values.set(key, Math.max(value, values.get(key) ?? 0));
  for (const { buttons, axes } of navigator.getGamepads().filter(Boolean)) {
    for (const [key, index] of Object.entries(BUTTONS_BY_KEY)) addValue(key, buttons[index]?.value);
    for (const [index, keys] of KEYS_BY_AXIS.entries()) {
      addValue(keys[Number(axes[index] > 0)], (Math.abs(axes[index]) - DEAD_ZONE) / (1 - DEAD_ZONE));
    }
  }
  return values;
}

/** Calls `onChange(key, value, previousValue)` for each change. */
export function watchGamepads(onChange) {
  let previousValues = new Map();
  function pollGamepads() {
    const values = readGamepads();
    for (const key of new Set([...previousValues.keys(), ...values.keys()])) {
      if (values.get(key) !== previousValues.get(key)) onChange(key, values.get(key) ?? 0, previousValues.get(key) ?? 0);
    }
    previousValues = values;
  }
  addEventListener("gamepadconnected", () => setInterval(pollGamepads, POLL_INTERVAL_MS), { once: true });
}

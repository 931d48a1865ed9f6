"""Measures key-to-frame latency on the takeover page, in Chromium, while a whole run trains on the same machine.

A sample starts at a key event. It ends at the browser's first rendering after it has drawn a frame that shows the
effect of a request sent after that event.
"""

import argparse
import random
import sys
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from run_process import TIMEOUT_SECONDS, start_run

sys.path.append(str(Path(__file__).parents[1] / "scripts"))
import local_servers

TARGET_P95_MS = 100
PROBE_SCRIPT = """
window.latencies = [];
const requests = [];
let keyTimes = [];
const { send } = WebSocket.prototype;
const { drawImage } = CanvasRenderingContext2D.prototype;
addEventListener("keydown", ({ timeStamp }) => {
  const isAccepted = document.body.dataset.state === "playing" && driver.textContent !== "Game over";
  if (isAccepted) keyTimes.push(timeStamp);
}, true);
WebSocket.prototype.send = function (text) {
  requests.push(JSON.parse(text).action === null ? [] : keyTimes);  // a key has no effect once its episode has ended
  keyTimes = [];
  send.call(this, text);
};
CanvasRenderingContext2D.prototype.drawImage = function (...parameters) {
  drawImage.apply(this, parameters);
  const times = requests.shift() ?? [];
  requestAnimationFrame(() => latencies.push(...times.map((time) => performance.now() - time)));
};
"""


def measure_latencies(label_url: str, sample_count: int) -> list[float]:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=local_servers.find_system_chromium()).new_page()
        page.set_default_timeout(1000 * TIMEOUT_SECONDS)
        page.add_init_script(PROBE_SCRIPT)
        page.goto(f"{label_url}takeover.html")
        page.click("#start")
        page.wait_for_selector("[data-state=playing]")
        keys = [button.get_attribute("data-key") for button in page.locator("#action-buttons button").all()]
        while len(latencies := page.evaluate("latencies")) < sample_count:
            page.keyboard.press(random.choice(keys), delay=random.uniform(50, 150))
            page.wait_for_timeout(random.uniform(50, 250))
        return latencies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env", nargs="?", default="skiing")
    parser.add_argument("--samples", type=int, default=200)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as directory,
        start_run(arguments.env, Path(directory, "run"), overrides={"labeling.feedback": ["takeover"]}) as run,
    ):
        run.wait_until(lambda status: status.updates)
        latencies = measure_latencies(run.links.label_url, arguments.samples)
    median, p95, maximum = np.percentile(latencies, [50, 95, 100])
    print(
        f"{arguments.env}, {len(latencies)} key presses: median {median:.0f} ms, p95 {p95:.0f} ms "
        f"(target: {TARGET_P95_MS} ms), maximum {maximum:.0f} ms"
    )


if __name__ == "__main__":
    main()

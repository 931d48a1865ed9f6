"""Times freshrl and Stable-Baselines3 alternately. Requires an idle machine.

python benchmarks/run_performance.py [--game skiing] [PART...]
"""

import argparse
import tempfile
from pathlib import Path

import labeling_load
import large_runs
import throughput
from freshrl.envs.config_file import BUILTIN_FILES

PARTS = {
    "peer": throughput.compare_with_baseline,
    "servers": throughput.compare_backends,
    "actor": throughput.measure_actor,
    "waits": large_runs.measure_latencies,
    "million": lambda env_name, directory: large_runs.measure_large_replay(env_name, directory, 1_000_000),
    "ten-million": lambda env_name, directory: large_runs.measure_large_replay(env_name, directory, 10_000_000),
    "page": labeling_load.measure_page_latency,
    "labelers": lambda env_name, directory: labeling_load.measure_api_latency(env_name, directory, 500),
    "more-labelers": lambda env_name, directory: labeling_load.measure_api_latency(env_name, directory, 2000),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--game", choices=BUILTIN_FILES, default="bowling")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}. Default: all")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown PART {unknown.pop()!r}; expected one of {', '.join(PARTS)}")
    for part in arguments.parts or PARTS:
        with tempfile.TemporaryDirectory() as temporary_directory:
            for line in PARTS[part](arguments.game, Path(temporary_directory)):
                print(line, flush=True)

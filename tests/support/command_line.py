"""Runs the freshrl CLI in a child process."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from freshrl.runtime import STDERR, STDOUT
from freshrl.runtime.fork_server import Command, ForkServer
from polling import wait_until

CLI_COMMAND = [sys.executable, "-m", "freshrl"]
TIMEOUT_SECONDS = 240

cli_fork_server = ForkServer()
"""Saves each command the seconds of importing torch. Use `CLI_COMMAND` to test a new interpreter."""
_fork_server_lock = threading.Lock()


def run_cli(*arguments, cwd=None, env=None):
    arguments, environment = list(map(str, arguments)), dict(env or os.environ)
    working_directory = Path(cwd or ".").resolve()
    module_path = [str(working_directory), *environment.get("PYTHONPATH", "").split(os.pathsep), *sys.path]
    with tempfile.NamedTemporaryFile() as stdout, tempfile.NamedTemporaryFile() as stderr:
        descriptors = {STDOUT: stdout.fileno(), STDERR: stderr.fileno()}
        command = Command("freshrl", arguments, environment, descriptors, 0, working_directory, module_path)
        with _fork_server_lock:
            process = cli_fork_server.start_process(command)

        def has_exited():
            with _fork_server_lock:
                return process.poll() is not None

        try:
            wait_until(has_exited, TIMEOUT_SECONDS)
        finally:
            with _fork_server_lock:
                process.send_signal(signal.SIGKILL)
        outputs = (Path(file.name).read_text("utf-8") for file in (stdout, stderr))
        return subprocess.CompletedProcess(arguments, process.poll(), *outputs)


def get_cli_output(*arguments):
    result = run_cli(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def get_cli_status(run_directory):
    return json.loads(get_cli_output("status", run_directory, "--json"))

"""The links that `freshrl run` and `freshrl label` print, from real processes."""

import re
import subprocess

from command_line import CLI_COMMAND


def read_printed_tokens(*arguments):
    with subprocess.Popen([*CLI_COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, text=True) as process:
        link_lines = (line for line in process.stdout if " here: " in line)
        try:
            return [re.search(r"/(?:label|owner)/([\w-]+)/", next(link_lines))[1] for _ in range(2)]
        finally:
            process.terminate()
            process.communicate()


def test_run_and_label_print_the_same_links(run_directory):
    expected = read_printed_tokens("run", "toy_envs:Rewarded-v0", "--dir", run_directory)
    assert read_printed_tokens("label", run_directory) == expected

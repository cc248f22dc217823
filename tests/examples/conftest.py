import os
import re
import subprocess
import sys
from pathlib import Path

import pexpect
import pytest


class User:
    """Works in an empty directory, with the environment's scripts off the PATH."""

    examples = Path(__file__).parents[2] / "examples"

    def __init__(self, folder):
        self.folder = folder
        self.env = os.environ | {"PATH": os.defpath, "NO_COLOR": "1"}

    def run(self, *command, code=0, shell=False):
        done = subprocess.run(
            command,
            shell=shell,
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def python(self, *arguments, code=0):
        return self.run(sys.executable, *arguments, code=code)

    def paste(self, line):
        return self.run(line, shell=True)

    def on_terminal(self, *command):
        program, *arguments = map(str, command)
        return pexpect.spawn(
            program,
            arguments,
            cwd=self.folder,
            env=self.env,
            encoding="utf-8",
            timeout=60,
            dimensions=(40, 200),
        )

    @staticmethod
    def commands_in(done):
        return [line for line in done.stdout.splitlines() if re.match(r" +'?\S*/bin/", line)]


@pytest.fixture
def user(tmp_path):
    folder = tmp_path / "it's a folder"
    folder.mkdir()
    user = User(folder)
    del user.env["AGENTIC_STORE"]
    return user

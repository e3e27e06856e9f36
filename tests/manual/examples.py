"""Runs the examples of the manual's pages. To rewrite the output shown under each: python -m tests.manual.examples"""

import io
import math
import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

from kithrec.cli.app import run
from kithrec.datasets.example_files import write_example_files

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLE = re.compile(
    r'^(?P<block>```(?P<language>python|sh)\n(?P<code>.*?)^```\n)(?:\n```text title="Output"\n(?P<output>.*?)^```\n)?',
    re.MULTILINE | re.DOTALL,
)
_NOT_RUN = re.compile("pip |make |kithrec reproduce")
_OF_THE_MACHINE = re.compile(r'in [\d.]+ s\b|threads=\d+|"(?:fit_id|version|list_id)":"\w+"')
_FRACTION = re.compile(r"(-?\d+\.\d*)")
_PORT = "8000"


class _Terminal(io.TextIOBase):
    def __init__(self, screen):
        self.write = screen.write

    def isatty(self):
        return True


class Reader:
    """Someone who pastes a page's examples into one shell and one Python, in the current folder."""

    def __init__(self, stack, shows_notes):
        self._stack = stack
        self._shows_notes = shows_notes
        self._names = {}
        self._server = None
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = str(free.getsockname()[1])

    def paste(self, language, code):
        screen = io.StringIO()
        notes = screen if self._shows_notes else io.StringIO()
        with redirect_stdout(_Terminal(screen)), redirect_stderr(notes):
            if language == "python":
                exec(code, self._names)
            else:
                for line in code.splitlines():
                    assert _NOT_RUN.match(line) or not self._status(line), f"{line}\n{notes.getvalue()}"
        lines = screen.getvalue().replace(f"{Path.cwd()}/", "").strip("\n").splitlines()
        return "".join(line.rstrip() + "\n" for line in lines)

    def _status(self, line):
        match shlex.split(line, comments=True):
            case ["cd", folder]:
                return os.chdir(folder)
            case ["kithrec", *arguments, "&"]:
                command = [sys.executable, "-m", "kithrec", *arguments, "--port", self._port]
                self._server = self._stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
                self._stack.callback(self._server.terminate)
                print(self._server.stderr.readline().replace(self._port, _PORT), end="")
                return self._server.poll()
            case ["kill", "%1"]:
                self._server.terminate()
                return self._server.wait(60)
            case ["kithrec", *arguments]:
                return run(arguments)
        line = line.replace(f"localhost:{_PORT}", f"127.0.0.1:{self._port}")
        done = subprocess.run(line, shell=True, env=os.environ | {"no_proxy": "*"}, stdout=subprocess.PIPE, text=True)
        print(done.stdout, end="")
        return done.returncode


def outputs(page, folder):
    """What each example of the page prints. Tutorials, which make their own files, show standard error too."""
    text = page.read_text("utf-8")
    if "kithrec demo --files " not in text:
        write_example_files(folder, 0)
    with chdir(folder), patch.dict(os.environ, COLUMNS="120"), ExitStack() as stack:
        reader = Reader(stack, shows_notes=page.parent.name == "tutorials")
        return [reader.paste(example["language"], example["code"]) for example in EXAMPLE.finditer(text)]


def baseline_outputs(page, folder):
    """Each example with its output from the baseline kernels. Every CPU has those, and others fit other weights."""
    with (
        patch.dict(os.environ, KITHREC_ISA="generic"),
        ProcessPoolExecutor(1, get_context("spawn"), warnings.simplefilter, ("error",)) as pool,
    ):
        printed = pool.submit(outputs, page, folder).result()
    return list(zip(EXAMPLE.finditer(page.read_text("utf-8")), printed, strict=True))


def agree(shown, printed):
    """The same words and whole numbers, and fractions as near as another kind of CPU leaves them."""
    first, second = (_FRACTION.split(_OF_THE_MACHINE.sub("", text)) for text in (shown, printed))
    return [words.split() for words in first[::2]] == [words.split() for words in second[::2]] and all(
        math.isclose(float(one), float(other), rel_tol=0.02, abs_tol=0.006)
        for one, other in zip(first[1::2], second[1::2], strict=True)
    )


def rewrite(page):
    with tempfile.TemporaryDirectory() as folder:
        found = baseline_outputs(page, Path(folder))
    text = page.read_text("utf-8")
    for example, printed in reversed(found):
        if not agree(example["output"] or "", printed):
            output = printed and f'\n```text title="Output"\n{printed}```\n'
            text = text[: example.start()] + example["block"] + output + text[example.end() :]
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    for page in map(Path, sys.argv[1:] or PAGES):
        if EXAMPLE.search(page.read_text("utf-8")):
            rewrite(page.absolute())

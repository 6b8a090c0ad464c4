"""The README's and the docs' commands and Python examples run, in the order of their page, and their links hold."""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack, chdir
from functools import partial

import pytest
from harness import ROOT, Command, mlplab

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DOWNLOADS = re.compile(r"dataset=(mnist|fashion_mnist|banknote)\b")
SET_UP = re.compile(r"make (run|test|bench)|tensorboard ")  # CI's own steps, benchmarks, and another program


def blocks(page):
    return re.findall(r"^```(sh|bash|console|python)\n(.*?)^```", page.read_text(), re.M | re.S)


def commands(language, block):
    if language == "console":
        return re.findall(r"^\$ (.+)", block, re.M)
    return [found[0] for found in re.finditer(r"^.*<<END\n(?s:.*?)^END$|^.+", block.replace("\\\n", ""), re.M)]


class Shell:
    """mlplab's commands are forked, which spares each the import of Lightning. All others go to bash."""

    def __init__(self, folder, servers):
        self.folder, self.servers, self.port = folder, servers, None

    def run(self, line):
        match shlex.split(line, comments=True):
            case ["mlplab", "serve", *arguments]:
                self.serve([argument for argument in arguments if argument != "&"])
            case ["mlplab", *arguments]:
                mlplab(*arguments, cwd=self.folder).ok()
            case ["python", "train.py", *arguments]:
                mlplab("train", *arguments, cwd=self.folder).ok()
            case ["cd", folder]:
                self.folder /= folder
            case ["curl", *_]:
                assert self.port, "The page must start its server first."
                self.bash(f"{line.replace(':8000', f':{self.port}')} --fail-with-body --noproxy '*'")
            case _:
                self.bash(line)

    def bash(self, line):
        done = subprocess.run(["bash", "-c", line], cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def serve(self, arguments):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        server = Command("serve", *arguments, "--port", self.port, cwd=self.folder)
        self.servers.callback(server.wait)
        self.servers.callback(os.kill, server.pid, signal.SIGTERM)
        server.wait_until(partial(is_listening, self.port))


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    with ExitStack() as servers, chdir(tmp_path):
        shell, names = Shell(tmp_path, servers), {}
        for language, block in blocks(page):
            if language != "python":
                for line in commands(language, block):
                    if not (DOWNLOADS.search(line) or SET_UP.match(line)):
                        print("$", line)
                        shell.run(line)
            else:
                exec(block, names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]

"""Runs a page's code blocks in order, as its reader would, in the current folder.

A command is run as it is written, with these exceptions:

- A server listens on a free port, which replaces the page's port in all that follows.
- The engine is the tests' stand-in.
- A program that needs a network, a cluster or minutes is checked as far as its method in `Reader` says.
"""

import contextlib
import doctest
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import yaml

from serving import serve, wait_for
from ship.programs import find, run
from support import ROOT
from tokmap.cli.serve import serve as serve_command

_BLOCK = re.compile(r"(?ms)^(?:Save this as `([^`]+)`:\n\n)?```(\w*)\n(.*?)^```")
_ENGINE = re.compile(r"(--engine-url|--against) http://localhost:8000")


def blocks(page):
    """For each: the file that the reader is told to save it as, its language, and its text."""
    return _BLOCK.findall(page.read_text(encoding="utf-8"))


def recipes():
    """The code of docs/recipes.md, by the heading that it is under."""
    page = (ROOT / "docs" / "recipes.md").read_text(encoding="utf-8")
    found = dict(re.findall(r"(?ms)^#+ ([^\n]+).*?^```python\n(.*?)^```", page))
    assert len(found) == page.count("```") / 2, "a heading has two blocks"
    return found


def matches(shown, output):
    return doctest.OutputChecker().check_output(shown.strip(), output.strip(), doctest.ELLIPSIS)


class Reader(contextlib.ExitStack):
    def __init__(self, engine_url):
        super().__init__()
        self._engine_url, self._servers, self._names = engine_url, {}, {}

    def follow(self, file, language, text):
        if file:
            Path(file).write_text(text, encoding="utf-8")
        if language in ("sh", "console"):
            start = r"\$ " if language == "console" else ""
            for command, shown in re.findall(rf"(?m)^{start}(.+)\n((?:(?!{start}).*\n)*)", text):
                output = self._command(command)
                assert not shown or matches(shown, output), f"{command} printed {output}"
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(self._addressed(text), self._names, "page", None, 0)
            failed, attempted = doctest.DocTestRunner(verbose=False).run(test, clear_globs=False)
            assert attempted and not failed
            self._names = test.globs
        elif language == "python":
            exec(self._addressed(text), self._names)
        else:
            assert {"toml": tomllib.loads, "yaml": yaml.safe_load}[language](text)

    def _addressed(self, text):
        text = _ENGINE.sub(rf"\1 {self._engine_url}", text)
        return re.sub(r"(http://)?localhost:(\d+)", lambda found: self._servers[found[2]].url, text)

    def _command(self, command):
        command = self._addressed(command)
        program, *arguments = shlex.split(command, comments=True)
        if program == "tokmap" and arguments[0] == "serve" and "--check" not in arguments:
            return self._serve(arguments[1:])
        if program in ("make", "pip", "docker", "helm", "kubectl"):
            return getattr(self, f"_{program}")(arguments)
        if program == "curl":
            find(program)
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        shell = ["bash", "-o", "pipefail", "-c", command]
        return run(*shell, env=os.environ | {"PATH": path, "no_proxy": "*"}, stdin=subprocess.DEVNULL)

    def _serve(self, arguments):
        flags = serve_command.make_context("serve", list(arguments)).params
        server = self._servers[str(flags["port"])] = self.enter_context(serve(*arguments, "--port", 0))
        if flags["engine_url"]:
            wait_for(lambda: server.get("/engine").json()["state"] != "unchecked")

    def _make(self, arguments):
        """Make only prints its steps. If one of them starts a server, that one is run."""
        steps = run(
            "make", "--dry-run", "--no-print-directory", *arguments, cwd=ROOT, env={"PATH": os.defpath}
        )
        if server := re.search(r"/tokmap serve (.*)", steps):
            self._serve(shlex.split(server[1]))

    def _pip(self, arguments):
        """The tests run in what this command installs, and `make check-package` runs it afresh."""
        assert arguments == ["install", "."]

    def _docker(self, arguments):
        """Only its names and tokmap's flags are checked. `make check-image` builds and runs the image."""
        dockerfile, line = (ROOT / "Dockerfile").read_text(encoding="utf-8"), " ".join(arguments)
        assert arguments[0] in ("build", "push", "run")
        assert {*re.findall(r"--build-arg (\w+)", line)} <= {*re.findall(r"ARG (\w+)", dockerfile)}
        assert {*re.findall(r"--secret id=(\w+)", line)} <= {*re.findall(r"secret,id=(\w+)", dockerfile)}
        if arguments[0] == "run":
            serve_command.make_context("serve", arguments[arguments.index("tokmap") + 1 :])

    def _helm(self, arguments):
        """The chart is rendered, and not installed. `make check-kubernetes` installs it."""
        assert arguments[0] == "install"
        assert any(yaml.safe_load_all(run("helm", "template", *arguments[1:], cwd=ROOT)))

    def _kubectl(self, arguments):
        """The manifest must have the container that is named. `make check-kubernetes` validates it."""
        manifest, container = re.match(r"set image --local -f (\S+) (\w+)=", " ".join(arguments)).groups()
        assert f"- name: {container}\n" in (ROOT / manifest).read_text(encoding="utf-8")

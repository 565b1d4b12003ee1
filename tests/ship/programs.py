"""Runs the outside programs that the checks of images, manifests and clients need."""

import contextlib
import shutil
import socket
import subprocess
from pathlib import Path

import httpx

import support

ROOT = Path(__file__).parents[2]


def find(program):
    return shutil.which(program) or support.unavailable(f"{program} is not on the PATH")


def attempt(program, *arguments, **options):
    command = [find(str(program)), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=3600, **options)


def run(*command, **options):
    """The output of a command that must succeed."""
    result = attempt(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@contextlib.contextmanager
def background(program, *arguments, **options):
    with subprocess.Popen([find(str(program)), *map(str, arguments)], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def answers(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False

"""Finding and starting the outside programs that the tests compare against."""

import importlib.util
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2
import psutil
import pytest

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"


def missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def program(*names):
    path = os.pathsep.join([os.environ["PATH"], *map(str, TOOLS.glob("*/bin"))])
    return next(filter(None, (shutil.which(name, path=path) for name in names)), None) or missing(f"{names[0]} on PATH")


def module(name):
    return importlib.import_module(name) if importlib.util.find_spec(name) else missing(f"the {name} package")


def npm_package(name):
    return TOOLS / name if (TOOLS / name).is_dir() else missing(f"the npm package {name}, unpacked in .tools/{name}")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(command, port, health, **options):
    """Yields the address and the process, once `health` answers."""
    url = f"http://127.0.0.1:{port}"
    process = psutil.Popen(
        [str(word) for word in command], **{"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
    )
    try:
        deadline = time.monotonic() + 90
        while True:
            assert process.poll() is None and time.monotonic() < deadline, f"{command[0]} did not start"
            try:
                if httpx2.get(url + health, trust_env=False).is_success:
                    break
            except httpx2.TransportError:
                pass
            time.sleep(0.02)
        yield url, process
    finally:
        if process.poll() is None:
            for member in [*process.children(recursive=True), process]:
                member.kill()
        process.wait()


@contextmanager
def llama_server_process(*flags, port=None):
    """Yields the address and the process."""
    port = port or free_port()
    command = [program("llama-server"), "--host", "127.0.0.1", "--port", port, "-t", 2, *flags]
    with serving(command, port, "/health") as started:
        yield started


@contextmanager
def llama_server(*flags, port=None):
    with llama_server_process(*flags, port=port) as (url, _):
        yield url


@contextmanager
def ollama(folder):
    """Yields the address, and a function that runs the `ollama` command against it."""
    port = free_port()
    environment = os.environ | {"OLLAMA_HOST": f"127.0.0.1:{port}", "HOME": str(folder), "OLLAMA_NO_CLOUD": "1"}

    def run(*words):
        return subprocess.run(
            [program("ollama"), *map(str, words)], env=environment, capture_output=True, text=True, check=True
        ).stdout

    with serving([program("ollama"), "serve"], port, "/api/version", env=environment) as (url, _):
        yield url, run


def post(url, body):
    return httpx2.post(url, json=body, timeout=120, trust_env=False)


def lab(*words, stdin=None):
    """Runs `sampler-lab` in a process of its own."""
    command = [sys.executable, "-m", "samplers.cli", *map(str, words)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", input=stdin, timeout=600)

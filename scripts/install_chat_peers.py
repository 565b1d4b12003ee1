"""Installs what the chat and dialect tests compare with, into the Python environment that runs this script.

vllm-rs is a standalone program inside the vllm wheel; it goes beside the interpreter. lm-eval's client needs
only two of that package's many dependencies.
"""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

VLLM = "vllm==0.36.0"


def pip(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments], check=True)


def install_vllm_rs(target: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        pip("download", "--no-deps", "--only-binary=:all:", "--dest", folder, VLLM)
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            program = Path(wheel.extract("vllm/vllm-rs", folder))
        program.chmod(0o755)
        shutil.move(program, target)


if __name__ == "__main__":
    pip("install", "tei-client==0.2.4", "requests", "pyyaml")
    pip("install", "--no-deps", "lm-eval==0.4.13")
    if not (vllm_rs := Path(sys.executable).with_name("vllm-rs")).exists():
        install_vllm_rs(vllm_rs)

"""python -m loadtests.bench DATA: installs the peers, then runs every benchmark against them."""

import json
import subprocess
import sys
import venv
from pathlib import Path

import click

from scripts.install_chat_peers import install_vllm_rs

from . import chart, chat, chunking, corpora, library, masks, offsets, parts, service

PARTS = ["library", "parts", "offsets", "service", "chat", "masks", "chunking", "training", "npy", "parquet"]
# tokenizers 0.23.3 is installed with tokmap's test extra; 1.0 cannot share an environment with it.
ENVIRONMENTS = {
    "peers": "gigatoken==0.10.0 fastokens==0.3.5 tokie==0.1.4 tiktoken==0.14.0 nanotoken==0.1.0 "
    "gigabpe==0.1.0 pyarrow fastapi uvicorn uvloop httptools orjson",
    "tokenizers-1.0": "tokenizers==1.0.1",
    "chunkers": "chonkie==1.7.0 semantic-text-splitter==0.33.1 semchunk==4.1.1 tokenizers==0.23.3",
}


def _environment(folder: Path, name: str) -> Path:
    python = folder / name / "bin" / "python"
    if not python.exists():
        venv.create(folder / name, with_pip=True, symlinks=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *ENVIRONMENTS[name].split()], check=True)
    return python.absolute()


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--only", type=click.Choice(PARTS), multiple=True, help="Run only these parts.")
@click.option(
    "--model", "models", type=click.Choice(list(library.MODELS)), multiple=True, help="For the library part."
)
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True)
@click.option("--workers", type=click.IntRange(1), default=2, show_default=True)
@click.option(
    "--folder",
    type=click.Path(path_type=Path),
    default="build/bench",
    show_default=True,
    help="For peers and results.",
)
def main(
    data: Path, only: tuple[str, ...], models: tuple[str, ...], rounds: int, workers: int, folder: Path
) -> None:
    """DATA holds tokenizers/NAME.json, corpus/NAME.jsonl, templates/ and perhaps more/NAME.json."""
    peers = _environment(folder, "peers")
    for part in only or PARTS:
        if part == "library":
            pythons = dict.fromkeys(library.PEERS, peers) | dict.fromkeys(
                ["tokmap", library.REFERENCE], Path(sys.executable)
            )
            pythons["tokenizers 1.0"] = _environment(folder, "tokenizers-1.0")
            figures = library.run(data, pythons, rounds, list(models or library.MODELS))
            (folder / "encode.svg").write_text(chart.draw(figures))
        elif part == "parts":
            figures = parts.run(data, rounds)
        elif part == "offsets":
            figures = offsets.run(data, rounds)
        elif part == "service":
            figures = service.run(data, peers, workers)
        elif part == "masks":
            figures = masks.run(data)
        elif part == "chunking":
            figures = chunking.run(data, _environment(folder, "chunkers"), rounds)
        elif part == "training":
            figures = corpora.train(data, peers, rounds)
        elif part in ("npy", "parquet"):
            figures = corpora.encode(data, peers, rounds, part)
        else:
            install_vllm_rs(folder / "vllm-rs")
            figures = chat.run(data, (folder / "vllm-rs").absolute(), workers)
        (folder / f"{part}.json").write_text(json.dumps(figures, indent=2))


main()

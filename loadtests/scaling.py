"""Shows that ten times the input costs about ten times the time and memory, on the worst kinds of text.

    python loadtests/scaling.py gpt2.tok bert.tok t5.tok

Each figure comes from a fresh process. Exits with 1 if a cost grew more than --limit times.
"""

import multiprocessing
import re
import time
from pathlib import Path

import click

from tokmap import Tokenizer

UNITS = {"letter": "a", "spaces": " ", "digits": "1", "marks": "\u0301\u0323", "CJK": "漢字"}
# Smaller costs are noise, so a ratio is taken against at least these.
LEAST_SECONDS = 0.005
LEAST_BYTES = 1_000_000


def _resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _measure(path: Path, unit: str, size: int, offsets: bool) -> tuple[float, int]:
    """CPU seconds and added peak memory to encode `size` bytes and decode them again."""
    tokenizer = Tokenizer.open(path)
    tokenizer.decode(tokenizer.encode(unit))
    text = unit.encode() * (size // len(unit.encode()))
    Path("/proc/self/clear_refs").write_text("5")  # Restarts the peak from the present size.
    memory, start = _resident("VmRSS"), time.process_time()
    if offsets:
        _ = tokenizer.encode_full(text).offsets
    else:
        tokenizer.decode(tokenizer.encode(text))
    return time.process_time() - start, _resident("VmHWM") - memory


@click.command(help=__doc__)
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--size", default=1_000_000, show_default=True, help="The smaller input, in bytes.")
@click.option("--limit", default=25.0, show_default=True, help="The growth that counts as a failure.")
@click.option("--offsets", is_flag=True, help="Compute offsets instead of decoding.")
def main(files: tuple[Path, ...], size: int, limit: float, offsets: bool) -> None:
    print(f"| Tokenizer | Text | ms for {10 * size:,} bytes | Growth | MB | Growth |")
    print("|---|---|--:|--:|--:|--:|")
    worst = 0.0
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        for path in files:
            for kind, unit in UNITS.items():
                small, large = (pool.apply(_measure, (path, unit, n, offsets)) for n in (size, 10 * size))
                slower = large[0] / max(small[0], LEAST_SECONDS)
                bigger = large[1] / max(small[1], LEAST_BYTES)
                worst = max(worst, slower, bigger)
                costs = f"{large[0] * 1e3:.0f} | {slower:.1f} | {large[1] / 1e6:.0f} | {bigger:.1f}"
                print(f"| {path.stem} | {kind} | {costs} |", flush=True)
    if worst > limit:
        raise click.ClickException(f"a cost grew {worst:.0f} times")


if __name__ == "__main__":
    main()

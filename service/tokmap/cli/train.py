"""tokmap train"""

import time
from typing import Any

import click

from tokmap.cli.common import revision_option, say, show_warnings
from tokmap.cli.corpora import CORPUS_PATH, Progress, corpus_options, inputs_of, open_corpus, thread_count
from tokmap.corpora.recognition import Reading
from tokmap.spec import MAX_IDS


@click.command()
@click.argument("files", nargs=-1, type=CORPUS_PATH)
@click.option("--like", metavar="SOURCE", help="Learn a new vocabulary for this tokenizer's pipeline.")
@click.option("--extend", metavar="SOURCE", help="Keep this tokenizer's ids, and append new tokens.")
@click.option(
    "--vocab-size",
    type=click.IntRange(1, MAX_IDS),
    required=True,
    metavar="N",
    help="The number of ids in all.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(readable=False),
    required=True,
    help="A FOLDER/ for transformers, with the chat template; a NAME.tok; or a lone tokenizer.json.",
)
@click.option(
    "--min-frequency", type=click.IntRange(0), default=0, metavar="N", help="Merge no pair that is rarer."
)
@click.option(
    "--max-token-length", type=click.IntRange(2), metavar="N", help="Keep tokens under this many characters."
)
@click.option(
    "--limit-alphabet", type=click.IntRange(1), metavar="N", help="Keep only the most frequent characters."
)
@click.option(
    "--special-token", "special_tokens", multiple=True, metavar="TOKEN", help="One more; repeatable."
)
@click.option("--within-words", is_flag=True, help="Where SOURCE has no split, learn no token across words.")
@click.option(
    "--held-out",
    type=CORPUS_PATH,
    multiple=True,
    help="Measure an extension on this, not on a sample; repeatable.",
)
@corpus_options
@revision_option
def train(
    files: tuple[str, ...],
    output: str,
    held_out: tuple[str, ...],
    field: str | None,
    plain: bool,
    whole_files: bool,
    skip_bad_lines: bool,
    workers: int | None,
    quiet: bool,
    **options: Any,
) -> None:
    """Learn a BPE or WordPiece vocabulary from FILES, folders or standard input."""
    from tokmap.training import trainer

    if (options["like"] is None) == (options["extend"] is None):
        raise click.UsageError("give either --like or --extend")
    show_warnings()
    started, progress, size = time.monotonic(), Progress(quiet), 0

    def grown(to: int) -> None:
        nonlocal size
        progress.advance("Merging", " tokens", options["vocab_size"], min(to, options["vocab_size"]) - size)
        size = min(to, options["vocab_size"])

    reading = Reading(field, plain, whole_files, keeps_endings=True)
    with (
        open_corpus(files, reading, skip_bad_lines, progress) as corpus,
        open_corpus(held_out, reading, skip_bad_lines) as held,
    ):
        inputs = inputs_of(corpus) + (inputs_of(held) if held_out else [])
        options |= {"held_out": held if held_out else None, "workers": thread_count(workers)}
        result = trainer.train(corpus, output, grown=grown, inputs=inputs, **options)
    if not quiet:
        say(f"Wrote {output} with {result.vocab_size:,} ids in {time.monotonic() - started:.1f} s")
    if result.vocab_size < options["vocab_size"]:
        say(f"The text gave only {result.vocab_size:,} of the {options['vocab_size']:,} ids")
    if result.held_out_bytes:
        click.echo(
            f"Tokens per byte on {result.held_out_bytes:,} bytes of held-out text: "
            f"{result.tokens_per_byte_before:.4f} before, {result.tokens_per_byte_after:.4f} after"
        )
    elif options["extend"] is not None:
        say("No text could be held out to measure tokens per byte on; give some with --held-out")

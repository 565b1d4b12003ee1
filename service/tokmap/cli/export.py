"""tokmap export"""

from pathlib import Path

import click

from tokmap import outputs
from tokmap.cli.common import open_source, output_path, revision_option
from tokmap.format.flat_export import flat
from tokmap.sources.locate.paths import files_read


@click.command()
@click.argument("source")
@click.option(
    "--format", type=click.Choice(["flat"]), default="flat", expose_value=False, help="The layout to write."
)
@click.option("-o", "--output", type=output_path, required=True, help="The file to write.")
@revision_option
def export(source: str, output: Path, revision: str | None) -> None:
    """Write SOURCE as a flat tokenizer.bin, which compiles back to the same ids."""
    if output.suffix == ".tok":
        raise click.UsageError("the flat layout is not a .tok file; `tokmap compile` writes those")
    outputs.write(output, flat(open_source(source, revision).read_spec()), files_read(source))

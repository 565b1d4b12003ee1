"""Saves a trained Spec: as a lone tokenizer.json, as a folder that transformers loads, or as a .tok file."""

import json
import logging
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tokmap import compiler, outputs
from tokmap.errors import FileError
from tokmap.sources import reader
from tokmap.sources.documents import usable_length
from tokmap.sources.locate import file_names
from tokmap.sources.locate.origin import Origin
from tokmap.sources.transformers.classes import GENERIC
from tokmap.sources.transformers.config import ROLES, Config, content
from tokmap.sources.transformers.names import class_names
from tokmap.spec import Spec
from tokmap.training import tokenizer_file

# These name the source's files, code or ids, which the new tokenizer does not have.
_STALE_SETTINGS = {"auto_map", "fast_tokenizer_files", "name_or_path", "vocab_size"}
_STALE_ENDINGS = "_file", "_token_id", "_token_ids"
# transformers 4 knows the generic class only by this name, which 5 takes too.
_GENERIC_CLASS = "PreTrainedTokenizerFast"

logger = logging.getLogger("tokmap")


def _is_folder(output: outputs.Name) -> bool:
    return os.fspath(output).endswith(os.sep) or Path(output).is_dir()


def check(source: Spec, output: outputs.Name, read: Sequence[outputs.Input]) -> None:
    """Raises, before any training, if the result could not be saved or would be misread where it goes."""
    folder = Path(output)
    if not _is_folder(output):
        outputs.check([output], read)
        _check_neighbour(source, Path(output))
    elif not folder.is_dir():
        if folder.exists():
            raise FileError(f"cannot write {os.fspath(output)}: it is not a folder")
        outputs.check([folder])
    else:
        paths = [folder / name for name in (file_names.PIPELINE, *_configs(source, []))]
        outputs.check([path for path in paths if path.parent.exists()], read)
        templates = [folder / file_names.TEMPLATE, *folder.glob(f"{file_names.TEMPLATE_FOLDER}*.jinja")]
        if stale := [path for path in templates if path.exists() and path not in paths]:
            raise FileError(f"{stale[0]} would become the new tokenizer's template; move it away first")


def save(spec: Spec, special_tokens: list[str], output: outputs.Name, read: Sequence[outputs.Input]) -> None:
    """`special_tokens` are those that training added."""
    if not _is_folder(output) and Path(output).suffix != ".tok":
        if spec.info.chat_templates:
            logger.warning("a lone tokenizer.json has no chat template; a folder as the output keeps it")
        return outputs.write(output, tokenizer_file.dump(spec, with_roles=True), read)
    files = {file_names.PIPELINE: tokenizer_file.dump(spec)} | _configs(spec, special_tokens)
    if not _is_folder(output):
        compiled = reader.read_origin(Origin(os.fspath(output), files, folder=Path(output)))
        return outputs.write(output, compiler.build(compiled)[0], read)
    paths = [Path(output, name) for name in files]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
    with outputs.replacing(paths, read) as opened:
        for file, data in zip(opened, files.values(), strict=True):
            file.write(data)


def _check_neighbour(source: Spec, output: Path) -> None:
    """A tokenizer.json is read with the config beside it, which may be that of another tokenizer."""
    beside = output.with_name(file_names.TOKENIZER_CONFIG)
    if output.name == file_names.PIPELINE and beside.is_file():
        stated = Config({beside.name: beside.read_bytes()}).roles.get("eos")
        if stated is not None and content(stated) != source.info.roles.get("eos"):
            raise FileError(
                f"{beside} would give the new tokenizer another EOS, {content(stated)!r}; "
                "give the folder as the output, to replace both, or write to another place"
            )


def _configs(spec: Spec, special_tokens: list[str]) -> dict[str, bytes]:
    settings = json.dumps(_settings(spec, special_tokens), indent=2, sort_keys=True)
    files = {file_names.TOKENIZER_CONFIG: f"{settings}\n".encode()}
    for name, template in spec.info.chat_templates.items():
        if Path(name).name != name:
            raise FileError(f"cannot save the chat template {name!r}: its name is not that of a file")
        path = file_names.TEMPLATE if name == "default" else f"{file_names.TEMPLATE_FOLDER}{name}.jinja"
        files[path] = template.encode()
    return files


def _settings(spec: Spec, special_tokens: list[str]) -> dict[str, Any]:
    """The source's tokenizer_config.json, with what its other configs said, as the folder has no others."""
    info = spec.info
    settings = {
        key: value
        for key, value in info.tokenizer_config.items()
        if key not in _STALE_SETTINGS and not key.endswith(_STALE_ENDINGS)
    }
    settings |= {f"{role}_token": info.roles[role] for role in ROLES if role in info.roles}
    if info.max_length and not usable_length(settings.get("model_max_length")):
        settings["model_max_length"] = info.max_length

    old = Config({file_names.TOKENIZER_CONFIG: json.dumps(info.tokenizer_config).encode()})
    name = info.engine.tokenizer_class if info.engine and not class_names.custom_code(old) else None
    settings["tokenizer_class"] = _GENERIC_CLASS if name in (None, GENERIC) else name

    if special_tokens:
        extra = settings.pop("extra_special_tokens", None)
        settings |= extra if isinstance(extra, dict) else {}
        listed = map(content, old.additional if old.extra is None else old.extra)
        settings["additional_special_tokens"] = [*dict.fromkeys([*listed, *special_tokens])]
    # With this, nothing reads an added_tokens.json or a special_tokens_map.json that the folder had before.
    settings["added_tokens_decoder"] = {
        token.id: {key: value for key, value in asdict(token).items() if key != "id"}
        for token in spec.added_tokens
    }
    return settings

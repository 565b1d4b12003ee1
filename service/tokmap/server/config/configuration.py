"""The flags that were given, the config file and the files that they name, resolved to one `Settings`."""

import contextlib
import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from tokmap.errors import InputError
from tokmap.server.config.engine_urls import base_of, is_own
from tokmap.server.config.settings import ConfiguredModel, ModelSettings, Settings
from tokmap.server.config.watch import Watch

Flags = Mapping[str, Any]
_Settings = TypeVar("_Settings", bound=ModelSettings)

NAMED_SOURCE = re.compile(r"(?:([^=]+)=)?(.*)", re.DOTALL)
_COMMENT = re.compile(r"(?:^|\s)#.*")
_SIZE = re.compile(r"(\d+(?:\.\d+)?) *([KMGT])?(i)?B?", re.IGNORECASE)
_SIZES = {"max_memory", "passage_cache_bytes", "max_body_bytes", "max_queue_bytes", "inline_below"}
_LISTS = {"sources", "alias", "aliases", "api_key"}
_PATHS = {"api_key_file", "ssl_certfile", "ssl_keyfile", "uds"}
_FILE_KEYS = [name for name in Settings.__struct_fields__ if name not in ("config", "defaults", "sources")]


class Configuration(NamedTuple):
    """`settings` holds what the files held: templates as source, and all keys in `api_key`."""

    settings: Settings
    flags: Flags
    watch: Watch
    # By an engine's URL, the names of the settings that the operator gave for its model.
    given: Mapping[str, Collection[str]]


def resolve(flags: Flags, watch: Watch | None = None) -> Configuration:
    """A flag wins over a model's table, and that over the top of the file. A reload brings its `watch`."""
    watch = watch or Watch()
    watch.stamps = {}
    _check_keys(flags, [name for name in Settings.__struct_fields__ if name != "models"], "the settings")
    flags = {name: value for name, value in flags.items() if value is not None}
    shared: dict[str, Any] = {}
    if "config" in flags:
        watch.note_file(os.fspath(flags["config"]))
        shared = _read_file(Path(flags["config"]), watch)
    tables = shared.pop("models", {})
    _check_keys(defaults := flags.get("defaults", {}), _FILE_KEYS, "--defaults")
    given = shared | flags
    shared = defaults | given

    sources = []
    for argument in _listed(shared.pop("sources", ())):
        name, source = NAMED_SOURCE.findall(os.fspath(argument))[0]
        if not source:
            raise InputError("a source is empty")
        source = _locate(source, source, watch)
        if name in tables:
            tables[name]["source"] = source
        else:
            sources.append(f"{name}={source}" if name else source)
    if shared.get("engine_url") and not sources and not tables:
        # The engine will name its model.
        sources.append("")
    models = {
        name: _convert(
            _of_a_model(shared) | table | _of_a_model(flags), ConfiguredModel, watch, f"models.{name}."
        )
        for name, table in tables.items()
    }
    if lacking := [name for name, model in models.items() if not model.source and not model.engine_url]:
        raise InputError(f"`source` is missing in models.{lacking[0]}, which has no `engine_url` either")
    settings = _convert(shared | {"sources": sources}, Settings, watch)
    if settings.ssl_keyfile and not settings.ssl_certfile:
        raise InputError("--ssl-keyfile needs --ssl-certfile")
    settings = msgspec.structs.replace(settings, models=models, api_key=_keys(settings, watch))
    holders = [(settings, given)] * len(sources) + [(models[name], given | tables[name]) for name in tables]
    return Configuration(settings, flags, watch, _given_by_url(settings, holders))


def _given_by_url(settings: Settings, holders: Iterable[tuple[ModelSettings, Flags]]) -> dict[str, set[str]]:
    given: dict[str, set[str]] = {}
    for model, flags in holders:
        if (url := model.engine_url) is None:
            continue
        if url in given:
            raise InputError(
                f"two models follow the engine at {url}: give each its own engine_url in its table"
            )
        if not settings.uds and is_own(url, settings.host, settings.port):
            raise InputError(
                f"--engine-url {url} is this tokmap itself, not the engine: give one of them another port"
            )
        given[url] = set(_of_a_model(flags))
    return given


def size_in_bytes(text: str) -> int:
    """As Kubernetes writes a size: `500M` is decimal, and `512Mi` or `512MiB` binary."""
    if not (found := _SIZE.fullmatch(text.strip())):
        raise InputError(f"{text[:50]!r} is not a size such as 1000000, 500MB or 2GiB")
    power = " KMGT".index((found[2] or " ").upper())
    return int(float(found[1]) * (1024 if found[3] else 1000) ** power)


def read_template(value: str) -> str:
    """The template in the file that `value` names, if it does."""
    # Unlike Path's, this test is false for inline Jinja that is too long to be a path.
    if not os.path.isfile(value):  # noqa: PTH113
        return value
    text = _read_text(value)
    if not value.lower().endswith(".json"):
        return text
    with contextlib.suppress(msgspec.DecodeError):
        if isinstance(template := msgspec.json.decode(text, type=dict).get("chat_template"), str):
            return template
    raise InputError(f'--chat-template: {value} is not JSON with one template as its "chat_template"')


def _read_file(path: Path, watch: Watch) -> dict[str, Any]:
    import tomllib

    try:
        document = tomllib.loads(_read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    top = _read_table(document, _FILE_KEYS, path, str(path), watch)
    tables = top.get("models", {})
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise InputError(f"{path}: write each model as a table, [models.NAME], with a `source`")
    for name, table in tables.items():
        if nested := [key for key, value in table.items() if isinstance(value, dict) and "source" in value]:
            raise InputError(f'{path}: a name with a dot needs quotes: [models."{name}.{nested[0]}"]')
        tables[name] = _read_table(
            table, ConfiguredModel.__struct_fields__, path, f"[models.{name}] of {path}", watch
        )
    return top


def _read_table(
    table: dict[str, Any], known: Collection[str], path: Path, place: str, watch: Watch
) -> dict[str, Any]:
    read = {key.replace("-", "_"): value for key, value in table.items()}
    if len(read) < len(table):
        raise InputError(f"{place} has one key twice, with hyphens and with underscores")
    _check_keys(read, known, place)
    for key, value in read.items():
        if not isinstance(value, str):
            continue
        beside = os.fspath(path.parent / os.path.expanduser(value))  # noqa: PTH111 - never raises
        if key == "source":
            read[key] = _locate(value, beside, watch)
        elif key == "chat_template":
            watch.note_file(beside)
            read[key] = beside if watch.is_path(beside) else value
        elif key in _PATHS:
            read[key] = beside
    return read


def _locate(source: str, path: str, watch: Watch) -> str:
    """`source` if it is a Hub id or an encoding's name; else its `path`, spelled so as to be neither."""
    if not path.startswith("./") and not path.endswith(".tok"):
        path = os.path.join(os.curdir, path)  # noqa: PTH118 - keeps the dot
    watch.note_source(path)
    is_path = source.startswith((".", "~")) or source.endswith(".tok") or (source and watch.is_path(path))
    return path if is_path else source


def _check_keys(given: Collection[str], known: Collection[str], place: str) -> None:
    for key in given:
        if key not in known:
            from difflib import get_close_matches

            (nearest,) = get_close_matches(key, known, 1, 0)
            raise InputError(f"unknown key `{key}` in {place}; the nearest known one is `{nearest}`")


def _of_a_model(values: Flags) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name in ModelSettings.__struct_fields__}


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | os.PathLike) else value


def _convert(values: Flags, kind: type[_Settings], watch: Watch, prefix: str = "") -> _Settings:
    plain = {}
    for name, given in values.items():
        value = os.fspath(given) if isinstance(given, os.PathLike) else given
        if name in _LISTS:
            value = _listed(value)
        elif name in _SIZES and isinstance(value, str):
            value = size_in_bytes(value)
        elif name == "engine_url" and isinstance(value, str):
            value = base_of(value)
        elif name == "engine_key" and isinstance(value, str):
            value = value.strip()
        elif name == "chat_template" and isinstance(value, str):
            watch.note_file(value)
            value = read_template(value)
        plain[name] = value
    try:
        return msgspec.convert(plain, kind)
    except msgspec.ValidationError as error:
        message = str(error).replace("`$.", f"`{prefix}")
        place = f" in {prefix[:-1]}" if prefix and prefix not in message else ""
        raise InputError(f"a setting is wrong: {message}{place}") from None


def _keys(settings: Settings, watch: Watch) -> tuple[str, ...]:
    # A secret often ends in a newline. An empty one must not leave the server open.
    keys = [key.strip() for key in settings.api_key]
    if not all(keys):
        raise InputError("--api-key: the key is empty")
    if settings.api_key_file is None:
        return tuple(keys)
    watch.note_file(settings.api_key_file)
    lines = _read_text(settings.api_key_file).splitlines()
    if not (listed := [key for line in lines if (key := _COMMENT.sub("", line).strip())]):
        raise InputError(f"--api-key-file: {settings.api_key_file} holds no key")
    return (*keys, *listed)


def _read_text(path: str | Path) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"cannot read {path} as UTF-8 text: {error}") from None

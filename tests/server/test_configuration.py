"""The config file, and how it meets the flags."""

import pytest

from tokmap import InputError
from tokmap.engines.requests.errors import Failure
from tokmap.server.config.configuration import resolve
from tokmap.server.config.container import memory_limit
from tokmap.server.config.settings import MIB, Settings
from tokmap.server.config.shares import share_out
from tokmap.server.models.catalog import Catalog

CONFIG = """
workers = 3
max-memory = "1GiB"
max_model_len = 7

[models.a]
source = "models/a.tok"
chat_template = "a.jinja"
default_chat_template_kwargs = { enable_thinking = false }

[models."org/b.1"]
source = "org/b"
revision = "v2"
ids_of = "file"
max_model_len = 9
"""


def settings_of(tmp_path, content, **flags):
    (tmp_path / "c.toml").write_bytes(content.encode())
    return resolve({"config": tmp_path / "c.toml", **flags}).settings


@pytest.mark.parametrize(
    "content", [CONFIG, "\ufeff" + CONFIG.replace("\n", "\r\n")], ids=["clean", "windows"]
)
def test_each_model_has_its_own_settings_and_paths_start_at_the_file(tmp_path, content):
    (tmp_path / "a.jinja").write_text("{{ 1 }}")
    settings = settings_of(tmp_path, content)
    a, b = settings.models.values()
    assert (settings.workers, settings.max_memory, settings.max_queue_bytes) == (3, 1024 * MIB, 256 * MIB)
    assert (a.source, a.chat_template, a.max_model_len) == (str(tmp_path / "models/a.tok"), "{{ 1 }}", 7)
    assert a.default_chat_template_kwargs == {"enable_thinking": False}
    assert (b.source, b.revision, b.ids_of, b.max_model_len, b.chat_template) == (
        "org/b",
        "v2",
        "file",
        9,
        None,
    )


def test_flags_win_over_the_file(tmp_path):
    settings = settings_of(tmp_path, CONFIG, workers=1, max_model_len=5, sources=["a=other.tok", "c.tok"])
    assert [settings.workers, *(model.max_model_len for model in settings.models.values())] == [1, 5, 5]
    assert (settings.models["a"].source, settings.sources) == ("other.tok", ("c.tok",))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("wrokers = 2", "`wrokers` in .*`workers`"),
        ('[models.a]\nsource = "x"\nalias = ["b"]', r"`alias` in \[models.a\].*`aliases`"),
        ('[models.a]\nsource = "x"\nport = 1', r"`port` in \[models.a\]"),
        ("[models.a]\nmax_model_len = 1", "`source`.*models.a"),
        ('[models.a]\nsource = "x"\nmax_model_len = "long"', "`int.*models.a.max_model_len"),
        ('[models.Qwen2.5]\nsource = "x"', r'quotes: \[models."Qwen2.5"\]'),
        ('[[models]]\nsource = "x"', "as a table"),
        ('max_memory = "lots"', "not a size"),
        ('api_key = [""]', "key is empty"),
        ('api_key_file = "none"', "cannot read"),
    ],
)
def test_a_mistake_is_named(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        settings_of(tmp_path, content)


def test_a_name_wins_over_a_glob_and_a_longer_glob_over_a_shorter(gpt2):
    aliases = ("x-*=a", "x-[1]-*=b", "x-exact=b")
    models = Catalog(Settings(sources=(f"a={gpt2}", f"b={gpt2}", f"x-c={gpt2}"), alias=aliases))
    names = ["x-1-y", "x-[1]-y", "x-exact", "x-c", "x-org/y\n"]
    assert [models.find(name).name for name in names] == ["a", "b", "b", "x-c", "a"]
    with pytest.raises(Failure, match="does not exist"):
        models.find("y")


@pytest.mark.parametrize("workers", [1, 2, 4, 16, 64])
def test_the_shares_of_the_default_memory_add_up(workers):
    settings = Settings(workers=workers, max_memory=(workers + 1) * 256 * MIB)
    assert share_out(settings).total == settings.max_memory


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"memory.max": "max\n", "memory/memory.limit_in_bytes": "9223372036854771712\n"}, None),
        ({"pod/memory.max": "2000\n", "pod/app/memory.max": "3000\n"}, 2000),
        ({"memory/memory.limit_in_bytes": "1000\n"}, 1000),
    ],
)
def test_the_containers_memory_limit(tmp_path, files, expected):
    files = {f"sys/fs/cgroup/{name}": content for name, content in files.items()}
    for name, content in {**files, "proc/self/cgroup": "3:memory:/docker/1\n0::/pod/app\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert memory_limit(tmp_path) == expected


def test_a_template_may_come_in_json_as_transformers_saves_it(tmp_path):
    (tmp_path / "chat_template.json").write_text('\ufeff{"chat_template": "{{ \\"a\\" }}\\n"}')
    assert settings_of(tmp_path, 'chat_template = "chat_template.json"').chat_template == '{{ "a" }}\n'
    for content in '{"template": "{{ 1 }}"}', '{"chat_template": "{{':
        (tmp_path / "chat_template.json").write_text(content)
        with pytest.raises(InputError, match='is not JSON with one template as its "chat_template"'):
            settings_of(tmp_path, "", chat_template=tmp_path / "chat_template.json")

"""GET /version and GET /models, which describe the build and the served models."""

import functools

from tokmap import _kernels
from tokmap.format.container import FORMAT_VERSION, LAYOUT_VERSION
from tokmap.runtime.costs import rates
from tokmap.server.api.call import Call, Reply, json_reply
from tokmap.server.api.native import schemas

_BYTES_PER_MODEL = 4096


@functools.cache
def build() -> schemas.VersionReply:
    from importlib.metadata import version

    return schemas.VersionReply(version("tokmap"), FORMAT_VERSION, LAYOUT_VERSION, _kernels.simd_in_use())


def version(_call: Call) -> Reply:
    """The build that is running"""
    return json_reply(build())


def list_models(call: Call) -> Reply:
    """List the served models"""
    models = list(call.models)
    call.expect_each(len(models), rates.ENCODING, _BYTES_PER_MODEL)
    served = [
        schemas.ServedModel(
            name=model.name,
            aliases=[alias for alias, name in call.models.aliases.items() if name == model.name],
            vocab_size=model.for_file.vocab_size,
            max_length=model.max_length,
            special_tokens={
                role: schemas.SpecialToken(token, model.for_file.role_to_id.get(role))
                for role, token in model.for_file.info.roles.items()
            },
            has_chat_template=bool(model.settings.chat_template or model.compiled.info.chat_templates),
            load_path=model.load_path,
            renderer=model.engine.describe(),
            digest=model.digest,
        )
        for model in models
    ]
    return json_reply(schemas.ModelsReply(served))

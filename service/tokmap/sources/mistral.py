"""A source as Mistral's own library reads it: one tokenizer file, and none of the configs."""

import re
from dataclasses import replace

from tokmap.errors import SourceError
from tokmap.sources import build, vocabulary
from tokmap.sources.documents import checked, show
from tokmap.sources.formats import sentencepiece, tekken
from tokmap.sources.formats.detect import Found
from tokmap.sources.locate import file_names
from tokmap.spec import AddedToken, MistralInfo, ModelInfo, Spec

_ROLES = {"bos": "<s>", "eos": "</s>", "unk": "<unk>"}


def read(found: Found, *, weights: bool | None) -> tuple[Spec, MistralInfo]:
    if found.source_format == "tekken":
        spec = tekken.read(found.document)
        version = found.document["config"]["version"]
        if not re.fullmatch(r"v[0-9]{1,4}", version):
            raise SourceError(f"its version, {show(version)}, is not one of Mistral's")
        builder = found.document.get("model_settings_builder")
        info = MistralInfo(int(version[1:]), weights, checked(dict | None, builder, "model_settings_builder"))
        info.image = checked(
            dict | None, found.document.get("multimodal") or found.document.get("image"), "image"
        )
    else:
        spec = with_controls(sentencepiece.parse(found.data))
        info = MistralInfo(file_names.mistral_version(found.name) or 1, weights)
        info.image = {"image_patch_size": 16, "max_image_size": 1024} if found.name.endswith("m1") else None
    return replace(spec, info=ModelInfo(roles=dict(_ROLES)), parses_special_tokens=False), info


def with_controls(model: sentencepiece.Model) -> Spec:
    spec = sentencepiece.pipeline(model, as_library=True)
    controls = [
        AddedToken(piece, piece_id)
        for piece_id, piece in enumerate(model.pieces)
        if model.kinds[piece_id] == sentencepiece.Kind.CONTROL or piece_id == model.trainer.unk_id
    ]
    vocabulary.place_tokens(spec, controls)
    spec.post_processors = build.bos_eos(model.roles, vocabulary.all_ids(spec), bos=True, eos=False)
    return spec

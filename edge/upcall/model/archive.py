"""The `.upcall` file: a zip of a manifest, tables, test vectors and signed native libraries."""

import json
import logging
import os
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from upcall.errors import ModelError
from upcall.model.catalog import (
    DEFAULT_MODEL,
    MANIFEST_NAME,
    ZIP_ERRORS,
    ModelName,
    expand_model_name,
    resolve_model_path,
)
from upcall.model.manifest import (
    build_binary_members,
    build_manifest,
    migrate_manifest,
    parse_model,
)
from upcall.model.model import Model, Signature, combine_models
from upcall.util.atomic_write import write_atomically
from upcall.util.output_guard import OutputKind, check_replaceable

SIGNATURE_NAME = "signature.json"
# A zip's first member name is at byte 30.
MODEL_OUTPUT = OutputKind("an upcall model", rb"PK\x03\x04.{26}manifest\.json")
_MAX_UNPACKED_BYTES = 256 * 2**20

type ModelSource = Model | ModelName
type ModelSources = ModelSource | Iterable[ModelSource]

_logger = logging.getLogger(__name__)


def list_model_sources(model: ModelSources) -> list[ModelSource]:
    """Return one entry per model or file, with each built-in set replaced by its members."""
    if isinstance(model, Model):
        return [model]
    if isinstance(model, str | os.PathLike):
        return list(expand_model_name(model))
    return [source for item in model for source in list_model_sources(item)]


def load_model(model: ModelSources = DEFAULT_MODEL) -> Model:
    """Read and check a model, or combine several. Native code needs a trusted signature."""
    models = [
        source if isinstance(source, Model) else _load_file(resolve_model_path(source))
        for source in list_model_sources(model)
    ]
    return combine_models(models, model if isinstance(model, str) else None)


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model, unless `path` holds something else."""
    check_replaceable(path, MODEL_OUTPUT)
    write_model_file(model, Path(path))


def write_model_file(model: Model, path: Path) -> None:
    """Replace `path` atomically. The same model always gives the same bytes."""
    members = _build_members(model)
    if signature := model.signature:
        record = {"key": signature.public_key, "signature": signature.value.hex()}
        members[SIGNATURE_NAME] = json.dumps(record).encode()
    with (
        write_atomically(path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w") as archive,
    ):
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


def sign_model(model: Model) -> Model:
    """Return the model with the user's signature over all that `save_model` writes."""
    from upcall import signing

    members = _build_members(replace(model, signature=None))
    value = signing.sign_message(signing.Purpose.MODEL, _compute_digest(members))
    signature = Signature(signing.get_public_key(), value, members[MANIFEST_NAME], is_trusted=True)
    return replace(model, signature=signature)


def _load_file(path: Path) -> Model:
    try:
        members = _read_members(path)
        manifest = json.loads(members[MANIFEST_NAME])
        model = parse_model(migrate_manifest(manifest, path), members, path.stem)
        model = replace(model, format_version=manifest["format_version"])
        model.check_test_vectors()
        return _apply_signature(model, members) if SIGNATURE_NAME in members else model
    except ZIP_ERRORS as error:
        cause = f"truncated, corrupt or not a model ({error})"
    except KeyError as error:
        cause = f"corrupt: it lacks {error}"
    except (ModelError, TypeError, ValueError, AttributeError) as error:
        cause = f"corrupt: {error}"
    raise ModelError(f"{path}: {cause}: copy it again from its origin")


def _read_members(path: Path) -> dict[str, bytes]:
    with path.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            if sum(entry.file_size for entry in archive.infolist()) > _MAX_UNPACKED_BYTES:
                raise ModelError(f"it unpacks to more than {_MAX_UNPACKED_BYTES >> 20} MB")
            return {name: archive.read(name) for name in archive.namelist()}
        except OSError as error:  # A corrupt offset makes the reader seek outside the file.
            raise zipfile.BadZipFile(error) from error


def _build_members(model: Model) -> dict[str, bytes]:
    manifest = json.dumps(build_manifest(model), indent=1).encode()
    # A signature covers the manifest's bytes, which an earlier release may have written.
    if model.signature:
        signed = migrate_manifest(json.loads(model.signature.manifest), model.name)
        manifest = model.signature.manifest if signed == json.loads(manifest) else manifest
    return {MANIFEST_NAME: manifest} | build_binary_members(model)


def _compute_digest(members: Mapping[str, bytes]) -> bytes:
    from hashlib import sha256

    return b"".join(
        sha256(name.encode()).digest() + sha256(members[name]).digest()
        for name in sorted(members.keys() - {SIGNATURE_NAME})
    )


def _apply_signature(model: Model, members: Mapping[str, bytes]) -> Model:
    from upcall import signing
    from upcall.model.native_library import get_host_target

    record = json.loads(members[SIGNATURE_NAME])
    key, value = record["key"], bytes.fromhex(record["signature"])
    if not signing.verify_signature(key, signing.Purpose.MODEL, _compute_digest(members), value):
        _logger.warning("%s was changed after it was signed: using its tables", model.name)
        return model
    is_trusted = key in signing.list_trusted_keys()
    model = replace(model, signature=Signature(key, value, members[MANIFEST_NAME], is_trusted))
    if not (is_trusted and get_host_target() in model.libraries):
        return model
    compiled = model.attach_library(model.libraries[get_host_target()])
    try:
        compiled.check_test_vectors()
    except OSError as error:  # A full or noexec temporary directory must not stop detection.
        _logger.warning("%s: cannot load its library (%s): using its tables", model.name, error)
        return model
    return compiled

"""Change values in the settings' TOML text, keeping its comments."""

from collections.abc import Mapping
from pathlib import Path

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Comment, Table, Trivia

from upcall.errors import UpcallError


def edit_settings_text(text: str, changes: Mapping[str, object], path: Path) -> str:
    """Return `text` with each key set to its value, or commented out for None."""
    try:
        for key, value in changes.items():
            text = _set_value(text, key, value)
    except TOMLKitError as error:
        raise UpcallError(f"{path}: {error}") from error
    return text


def _set_value(text: str, key: str, value: object) -> str:
    document = tomlkit.parse(text)
    key = next((spelling for spelling in document if spelling.lower() == key), key)
    for index, (item_key, item) in enumerate(document.body):
        # A [table] is commented out too, because replacing it would drop the comments inside.
        if item_key and item_key.key == key and (value is None or isinstance(item, Table)):
            original = tomlkit.document().append(item_key, item).as_string()
            lines = "\n".join(f"# {line}" for line in original.splitlines() if line)
            document.body[index] = None, Comment(Trivia(comment=lines))
    document = tomlkit.parse(document.as_string())
    if isinstance(value, dict):
        document[key] = tomlkit.inline_table()
        document[key].update(value)
    elif value is not None:
        document[key] = value
    return document.as_string()

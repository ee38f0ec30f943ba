"""Text files in."""

import json
from pathlib import Path
from typing import Any

from mrfreg.errors import InputError

MOST_BYTES = 100_000_000


def read_text(path: Path, role: str) -> str:
    if not path.is_file():
        raise InputError(f"The {role} does not exist: {path}")
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"The {role} is past the limit of {MOST_BYTES // 10**6} MB: {path}")
    if not path.stat().st_size:
        raise InputError(f"The {role} is empty: {path}")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"The {role} is not UTF-8 text, so save it again with that encoding: {path}") from None


def read_json(path: Path, role: str) -> Any:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        seen: dict[str, Any] = {}
        for key, value in pairs:
            if repr(seen.setdefault(key, value)) != repr(value):
                raise InputError(f"The {role} gives {key!r} twice, with different values: {path}")
        return seen

    try:
        return json.loads(read_text(path, role), object_pairs_hook=once_each)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"The {role} is not valid JSON ({error}): {path}") from None

"""The config reference, from the schema."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic.fields import FieldInfo
from pydantic_core import to_json

from hepad.core.settings import Settings

_INTRODUCTION = """# Config reference

`hepad config` prints this page. A config is YAML; an unknown key or a bad value stops a run before any job.
`hepad hunt --config` takes the keys from `seed` to `channels`, side by side with those of one data set."""


def render_markdown(schema: type[Settings]) -> str:
    """Return the reference of `schema`, with a table for each section."""
    key_paths: dict[type[Settings], list[str]] = {}
    for key_path, section in _iterate_sections(schema, ""):
        key_paths.setdefault(section, []).append(key_path)
    lines = [_INTRODUCTION]
    for section, names in key_paths.items():
        title = (
            ", ".join(f"`{name}`" for name in dict.fromkeys(names)) if section is not schema else "Top level"
        )
        lines += ["", f"## {title}", "", "| Key | Default | Meaning |", "|---|---|---|"]
        for key, field in section.model_fields.items():
            lines.append(f"| `{key}` | {_format_default(field)} | {_format_description(field)} |")
    return "\n".join(lines)


def _format_default(field: FieldInfo) -> str:
    default = field.get_default(call_default_factory=True)
    if field.is_required() or isinstance(default, Settings):
        return ""
    if isinstance(default, dict) and any(isinstance(value, Settings) for value in default.values()):
        return ", ".join(f"`{key}`" for key in default)
    return f"`{to_json(default).decode()}`"


def _format_description(field: FieldInfo) -> str:
    choices = [choice for choice in get_args(field.annotation) if isinstance(choice, str)]
    text = " ".join((field.description or "See below.").split()).replace("|", r"\|")
    return f"{text} One of: {', '.join(choices)}." if len(choices) > 1 else text


def _iterate_sections(annotation: Any, key_path: str) -> Iterator[tuple[str, type[Settings]]]:
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        yield key_path, annotation
        for key, field in annotation.model_fields.items():
            yield from _iterate_sections(field.annotation, f"{key_path}.{key}".lstrip("."))
    else:
        suffix = ".NAME" if getattr(annotation, "__origin__", None) is dict else ""
        for inner in get_args(annotation):
            yield from _iterate_sections(inner, key_path + suffix)

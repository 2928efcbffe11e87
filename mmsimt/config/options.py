"""Typed options: of a section of a config, of a plug-in, or in a spec such as `wait-k:k=3`."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from mmsimt_common.errors import UserError, unknown

MAX_VALUES, MAX_DEPTH = 10_000, 20  # in the options of one part


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _suggest_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise unknown("key", str(key), cls.model_fields)
        return values


class HasOptions:
    """A subclass declares its own in an inner `class Options(Base.Options)`, and finds them in `options`."""

    class Options(Options):
        pass

    options: Any


def validate[Parsed: BaseModel](kind: type[Parsed], values: Any, where: str = "") -> Parsed:
    """Raises a one-line error that names the first wrong key."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in (where, *first["loc"]) if part != "")
        given = f" (got {first['input']!r})" if isinstance(first["input"], str) else ""
        message = first["msg"].removeprefix("Value error, ") + given
        raise UserError(f"{key}: {message}" if key else message) from None


def few_values(tree: Any) -> Any:
    """Refuses what YAML's anchors can make of a few lines: options that hold themselves, or billions of values."""
    values = [(tree, 0)]
    for value, depth in values:  # it grows by what each one holds
        inner = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
        values += [(each, depth + 1) for each in inner]
        if len(values) > MAX_VALUES or depth > MAX_DEPTH:
            raise ValueError(f"past the limit of {MAX_VALUES:,} values, or of {MAX_DEPTH} levels")
    return {} if tree is None else tree


def split_spec(spec: str, kind: str) -> tuple[str, dict[str, str]]:
    """The name and the settings of `name:key=value,...`."""
    name, _, listed = spec.partition(":")
    settings: dict[str, str] = {}
    for setting in filter(str.strip, listed.split(",")):
        key, equals, value = map(str.strip, setting.partition("="))
        if not equals or key in settings:
            raise UserError(f"{kind} {spec!r}: give each setting once, as key=value, as in wait-k:k=3")
        settings[key] = value
    return name.strip(), settings


def spec_name(spec: str) -> str:
    return spec.partition(":")[0].strip()

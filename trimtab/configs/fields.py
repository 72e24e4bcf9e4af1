"""The building blocks of every table in a rig file."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hr": 3600}
SECONDS |= {"hour": 3600, "d": 86400, "day": 86400, "week": 604800}
_AMOUNT = r"(\d+\.?\d*|\.\d+)\s*([a-z]*)\s*"


class Settings(BaseModel):
    """A table. The docstring under a field becomes its description in the JSON Schema."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )


def seconds(value: Any) -> Any:
    """Reads "50ms", "20 min" or "1h 30min". A bare number is seconds."""
    if not isinstance(value, str):
        return _not_boolean(value)
    text = value.strip().lower()
    if len(text) < 50 and re.fullmatch(f"(?>{_AMOUNT})+", text):
        parts = re.findall(_AMOUNT, text)
        if len(parts) == 1 and not parts[0][1]:
            return float(parts[0][0])
        units = [SECONDS.get(unit) or SECONDS.get(unit.removesuffix("s")) for _, unit in parts]
        if all(units):
            return sum(float(amount) * unit for (amount, _), unit in zip(parts, units, strict=True) if unit)
    raise ValueError('write a duration such as "50ms", "2s", "20min", "1.5h" or "7d"')


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("write a number")
    return value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _beside_rig(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path()) / path.expanduser()


Number = Annotated[float, BeforeValidator(_not_boolean)]
Duration = Annotated[float, Field(ge=0), BeforeValidator(seconds, json_schema_input_type=float | str)]
PositiveDuration = Annotated[float, Field(gt=0), BeforeValidator(seconds, json_schema_input_type=float | str)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_listed, json_schema_input_type=str | list[str])]
RigPath = Annotated[Path, AfterValidator(_beside_rig)]  # relative to the rig file
AnyCase = BeforeValidator(_lower)  # for choices: Annotated[Literal["a", "b"], AnyCase]

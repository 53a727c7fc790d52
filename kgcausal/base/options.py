"""Small typed sets of options that refuse typos."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from kgcausal.base.errors import KgcausalError


def _as_names(names: Any) -> Any:
    return names.split(",") if isinstance(names, str) else names


Names = Annotated[tuple[str, ...], BeforeValidator(_as_names)]  # a list, or "a,b"


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_typos(cls, values: Any) -> Any:
        for name in values if isinstance(values, dict) else ():
            if name not in cls.model_fields:
                raise ValueError(f"unknown setting {name!r}: use {', '.join(cls.model_fields)}")
        return values

    @classmethod
    def checked(cls, values: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise KgcausalError(fault_text(error.errors()[0])) from None


def fault_text(fault: Mapping[str, Any]) -> str:
    """One of pydantic's errors, in plain words."""
    cause = fault["msg"].removeprefix("Value error, ")
    # Its path also holds list places and the names of a union's members.
    path = ".".join(p for p in fault["loc"] if isinstance(p, str) and "[" not in p)
    if fault["type"] == "missing":
        return f"{path} is required"
    if fault["type"] == "value_error" or not path:
        return f"{path}: {cause}" if path else cause
    return f"{path} cannot be {fault['input']!r:.80}: {cause[0].lower()}{cause[1:]}"

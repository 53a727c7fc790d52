"""Small typed sets of options that refuse typos."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from kgcausal.errors import KgcausalError


def _as_names(names: Any) -> Any:
    return names.split(",") if isinstance(names, str) else names


Names = Annotated[tuple[str, ...], BeforeValidator(_as_names)]  # a list, or "a,b"


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, values: dict[str, Any]) -> Self:
        try:
            return cls(**values)
        except ValidationError as error:
            fault = error.errors()[0]
            cause = fault["msg"].removeprefix("Value error, ")
            if fault["type"] == "extra_forbidden":
                cause = f"unknown setting {fault['loc'][0]!r}: use {', '.join(cls.model_fields)}"
            elif fault["loc"]:
                cause = (
                    f"{fault['loc'][0]} cannot be {fault['input']!r}: {cause[0].lower()}{cause[1:]}"
                )
            raise KgcausalError(cause) from None

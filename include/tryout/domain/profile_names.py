"""How a response names a quantization profile. The first clients parse `quantization` as a closed enum."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, cast, get_args

from pydantic import BaseModel, Field, PlainSerializer, computed_field, model_validator

from tryout.domain.submission import Profile

FirstProfile = Literal["w8a16", "fp8", "w8a8", "w4a16", "w4a16-tuned", "none"]


def _if_first(profile: Profile | None) -> FirstProfile | None:
    return cast(FirstProfile, profile) if profile in get_args(FirstProfile) else None


ShownProfile = Annotated[
    Profile | None,
    PlainSerializer(_if_first, when_used="json"),
    Field(description="Null for a profile that only `quantization_profile` can name."),
]


class NamesItsProfile(BaseModel):
    """For a model whose `quantization` is a ShownProfile. In Python, that field holds any profile."""

    if TYPE_CHECKING:
        quantization: Profile | None = None

    @computed_field(description="The quantization profile. Later releases may add names.")
    def quantization_profile(self) -> str | None:
        return self.quantization

    @model_validator(mode="before")
    @classmethod
    def _from_json(cls, fields: Any) -> Any:
        is_unnamed = isinstance(fields, dict) and fields.get("quantization") is None
        if is_unnamed and (name := fields.get("quantization_profile")) in get_args(Profile):
            return fields | {"quantization": name}
        return fields

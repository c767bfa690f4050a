"""Checks what a client asks for, in either protocol."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from paddle_u2.errors import UserError
from paddle_u2.server.limits import Limits
from paddle_u2.streaming.transcriber import Hotwords

MAX_HOTWORD_LENGTH = 100
Fields = TypeVar("Fields", bound=BaseModel)
Phrase = Annotated[str, Field(max_length=MAX_HOTWORD_LENGTH)]
HOTWORDS: TypeAdapter[Any] = TypeAdapter(
    Annotated[list[Phrase | tuple[Phrase, float]], Field(fail_fast=True)]
)


def parse(kind: type[Fields], values: Mapping[str, Any]) -> Fields:
    """Unknown keys and nulls are passed over."""
    try:
        return kind(
            **{key: values[key] for key in kind.model_fields if values.get(key) is not None}
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"{first['loc'][0]}: {first['msg']}") from None


def check_hotwords(phrases: Any, limits: Limits) -> Hotwords:
    if isinstance(phrases, list) and len(phrases) > limits.hotwords:
        raise UserError(f"there are {len(phrases)} hotwords; send at most {limits.hotwords}")
    try:
        return HOTWORDS.validate_python(phrases)
    except ValidationError:
        raise UserError(
            f"hotwords must be a list of phrases of up to {MAX_HOTWORD_LENGTH} characters, "
            "each alone or as [phrase, weight]"
        ) from None

"""Checks what a client asks for, in either protocol."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from paddle_u2.errors import UserError
from paddle_u2.server.limits import Limits

Fields = TypeVar("Fields", bound=BaseModel)


def parse(kind: type[Fields], values: Mapping[str, Any]) -> Fields:
    """Unknown keys and nulls are passed over."""
    try:
        return kind(
            **{key: values[key] for key in kind.model_fields if values.get(key) is not None}
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"{first['loc'][0]}: {first['msg']}") from None


def count_hotwords(phrases: Any, limits: Limits) -> None:
    """The search checks all else about them."""
    if isinstance(phrases, list) and len(phrases) > limits.hotwords:
        raise UserError(f"there are {len(phrases)} hotwords; send at most {limits.hotwords}")

"""The ranges that settings may take, each with the words in which a refusal names it."""

from typing import Annotated, Any

from pydantic import Field, ValidationError, WrapValidator
from pydantic_core import PydanticCustomError


def wanted(words: str) -> WrapValidator:
    """Replace pydantic's message, which names only the bound that was broken."""

    def validate(value: Any, handler: Any) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise PydanticCustomError("wanted", "{expected}", {"expected": words}) from None

    return WrapValidator(validate)


def between(least: int, most: int) -> WrapValidator:
    """Bound a whole number."""

    def validate(value: Any, handler: Any) -> Any:
        if type(value) is not int or not least <= value <= most:
            raise PydanticCustomError("wanted", "{expected}", {"expected": f"a whole number from {least} to {most:,}"})
        return value

    return WrapValidator(validate)


Count = Annotated[int, Field(ge=1), wanted("a whole number from 1")]
Seed = Annotated[int, between(0, 2**32 - 1)]
Number = Annotated[float, Field(allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0), wanted("a number above 0")]
NonNegative = Annotated[Number, Field(ge=0), wanted("a number from 0")]
Fraction = Annotated[Number, Field(ge=0, le=1), wanted("a number from 0 to 1")]
BelowOne = Annotated[Number, Field(ge=0, lt=1), wanted("a number from 0 to below 1")]

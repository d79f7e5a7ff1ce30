"""Validators of scalar arguments. `name` is the Python parameter, which the message repeats."""

from numbers import Integral

from steerscope.errors import InputError


def validate_integer(value: object, name: str, minimum: int | None = None, maximum: int | None = None) -> int:
    """Return `value` as an `int`. The bounds are inclusive, and `maximum` needs `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{name} must be an integer, got {value!r}.")
    number = int(value)
    if minimum is not None and (number < minimum or (maximum is not None and number > maximum)):
        bounds = f"at least {minimum}" if maximum is None else f"from {minimum} to {maximum}"
        raise InputError(f"{name} must be {bounds}, got {number}.")
    return number

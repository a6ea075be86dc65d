"""Check numeric parameters."""

from upcall.errors import UpcallError


def check_range(
    name: str,
    value: object,
    minimum: float,
    maximum: float,
    *,
    is_integer: bool = False,
    error_type: type[UpcallError] = UpcallError,
) -> None:
    """Raise `error_type` unless `value` is a number from `minimum` to `maximum`."""
    if isinstance(value, int | float) and not isinstance(value, bool):  # noqa: SIM102
        if minimum <= value <= maximum and (isinstance(value, int) or not is_integer):
            return
    kind = "an integer" if is_integer else "a number"
    raise error_type(f"{name} must be {kind} from {minimum:.10g} to {maximum:.10g}, got {value!r}")

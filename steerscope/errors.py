"""The exceptions that every interface reports as a message, without a traceback."""


class InputError(ValueError):
    """An argument or an input file is invalid. The message names the cause."""


class ImageError(InputError):
    """An error in one image, after which a batch can continue."""


def format_cause(error: Exception) -> str:
    """The whole message of `error` on one line, without its final period."""
    return " ".join(str(error).split()).rstrip(".") or type(error).__name__

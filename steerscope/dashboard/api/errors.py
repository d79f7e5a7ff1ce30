"""Exceptions as one-sentence messages for the page."""

import logging

from steerscope.errors import InputError

logger = logging.getLogger(__name__)


def format_error_message(error: Exception) -> str:
    """The message of an `InputError`. Any other `error` is logged, and only its type reaches the client."""
    if isinstance(error, InputError):
        return str(error)
    logger.error("Unexpected error", exc_info=error)
    return f"Steerscope raised an unexpected {type(error).__name__}; the server's log has the details."

"""What a model is asked: a caption, or a question whose answer is scored and not generated."""

from dataclasses import dataclass

DEFAULT_MAX_NEW_TOKENS = 32
GPU_BATCH_SIZE = 64  # images or captions


@dataclass(frozen=True)
class Question:
    prompt: str
    words: tuple[str, ...]
    prefix: str = ""  # the start of the answer, after which each word is scored

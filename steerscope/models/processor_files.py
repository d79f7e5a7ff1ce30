"""A checkpoint's tokenizer and processor files. Those that it lacks come from its base model."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from steerscope.errors import InputError
from steerscope.models.checkpoint import CONFIG_FILE, Checkpoint

TOKENIZER_FILES = ("tokenizer.json", "tokenizer.model", "vocab.json")
PROCESSOR_FILES = ("processor_config.json", "preprocessor_config.json")
TEMPLATE_FILES = ("chat_template.jinja", "chat_template.json")
TOKENIZER_EXTRA_FILES = (
    "tokenizer_config.json",
    "merges.txt",
    "added_tokens.json",
    "special_tokens_map.json",
)


@contextmanager
def assemble_processor_files(checkpoint: Checkpoint) -> Iterator[Path]:
    """Yield a directory from which the processor of the vision-language model `checkpoint` loads."""
    with TemporaryDirectory() as name:
        # The files of one component must agree, so they all come from one checkpoint.
        components = {TOKENIZER_FILES: TOKENIZER_EXTRA_FILES, PROCESSOR_FILES: (), TEMPLATE_FILES: ()}
        shutil.copyfile(checkpoint.download_config(), Path(name, CONFIG_FILE))
        source: Checkpoint | None = checkpoint
        while source:
            directory = source.download_files()
            for files in [files for files in components if any((directory / it).is_file() for it in files)]:
                for path in (directory / file for file in (*files, *components.pop(files))):
                    if path.is_file():
                        shutil.copyfile(path, Path(name, path.name))
            # PaliGemma has no chat template, and another file may hold one.
            required = [files for files in components if files != TEMPLATE_FILES]
            source = source.get_base() if required else None
        if required:
            missing = " and ".join(f"{files[0]} (or {files[1]})" for files in required)
            raise InputError(
                f"{checkpoint.id} lacks {missing}: save its base model's processor there, with "
                "`processor.save_pretrained`."
            )
        yield Path(name)

"""The `steerscope` command: registers the subcommands, and turns an error into one line."""

import sys
from collections.abc import Callable, Sequence

import typer
from safetensors import SafetensorError

from steerscope.cli import bundle_commands, dataset_commands, image_commands, study_commands
from steerscope.cli.command import Command, expand_option_groups
from steerscope.errors import InputError
from steerscope.startup import tune_process

COMMANDS: dict[str, Callable[..., None]] = {
    "serve": bundle_commands.serve_dashboard,
    "search": image_commands.search_neurons,
    "neurons": image_commands.list_neurons,
    "caption": image_commands.caption_images,
    "find": image_commands.find_edits,
    "strengths": image_commands.sweep_strengths,
    "explain": image_commands.explain_word,
    "evaluate": dataset_commands.evaluate_edits,
    "contrast": dataset_commands.contrast_neurons,
    "kstar": study_commands.measure_kstar,
    "sweep": study_commands.sweep_ranks,
    "study": study_commands.regenerate_study,
    "attribute": study_commands.add_attribute,
    "align": study_commands.align_attribute,
    "build": bundle_commands.build_bundle,
    "name": bundle_commands.label_neurons,
    "publish": bundle_commands.publish_bundle,
}
INFERENCE_COMMANDS = ("neurons", "caption", "find", "strengths", "explain", "evaluate", "contrast")


def create_app() -> typer.Typer:
    app = typer.Typer(
        help="Look inside a vision-language model and steer it.",
        add_completion=False,
        rich_markup_mode=None,  # Rich would read the brackets in help as markup
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name, function in COMMANDS.items():
        summary = function.__doc__
        app.command(name, cls=Command, help=summary, short_help=summary)(expand_option_groups(function))
    return app


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command line `argv`, by default the process's. A failure raises `SystemExit`."""
    if argv is None and sys.argv[1:] and sys.argv[1] in INFERENCE_COMMANDS:
        tune_process()
    # Calling the app would add Typer's exception hook, multi-line errors and Windows argument expansion.
    group = typer.main.get_command(create_app())
    try:
        with group.make_context("steerscope", list(sys.argv[1:] if argv is None else argv)) as context:
            group.invoke(context)
    except typer.Exit:  # after --help
        return
    except typer.TyperException as error:
        command_path = getattr(getattr(error, "ctx", None), "command_path", "steerscope")
        print(f"{command_path}:", *error.format_message().split(), file=sys.stderr)
        sys.exit(error.exit_code)
    except (InputError, OSError, SafetensorError) as error:  # the last two: a full disk, a port in use
        sys.exit(f"steerscope: {error}")
    except KeyboardInterrupt:
        sys.exit(130)

"""What Typer lacks: option groups, mutually exclusive flags, and option names in library errors."""

import re
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from inspect import Parameter, Signature, signature
from typing import Any

from typer.core import TyperCommand, TyperOption

from steerscope.errors import InputError

EXCLUSIVE_FLAGS = (("--circular", "--categorical"), ("--json", "--csv"))


class Command(TyperCommand):
    @property
    def option_names(self) -> dict[str, str]:
        """Each option, by its parameter's name. That is the library's name for it, such as `overwrite`."""
        return {option.name: option.opts[0] for option in self.params if isinstance(option, TyperOption)}

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        remaining = super().parse_args(ctx, args)
        flags = {option for name, option in self.option_names.items() if ctx.params[name] is True}
        for first, second in EXCLUSIVE_FLAGS:
            if {first, second} <= flags:
                ctx.fail(f"{second} is not allowed with {first}.")
        return remaining

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            message = re.sub(r"`(\w+)`", lambda match: self.option_names.get(match[1], match[0]), str(error))
            raise InputError(message) from error


def expand_option_groups(function: Callable[..., None]) -> Callable[..., None]:
    """Wrap `function` so that Typer sees the fields of each dataclass parameter as parameters."""
    groups: dict[str, Any] = {}
    parameters: list[Parameter] = []
    for name, parameter in signature(function).parameters.items():
        if isinstance(group := parameter.annotation, type) and is_dataclass(group):
            groups[name] = group
            parameters += signature(group).parameters.values()
        else:
            parameters.append(parameter)

    def run_command(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        function(**values)

    keywords = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in parameters]
    run_command.__signature__ = Signature(keywords)  # type: ignore[attr-defined]
    return run_command

"""The `tamis` program: turns a function of one settings object into a command."""

import importlib
import inspect
import os
import pkgutil
import signal
import sys
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NoReturn, TypeVar, get_args, get_origin, get_type_hints

import typer
from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_settings import EnvSettingsSource, SettingsError

import tamis.commands
from model_runtime.protocol import ModelError
from tamis.settings import Settings

Run = TypeVar("Run", bound=Callable[..., int | None])

# A traceback's local variables would hold record content and secrets.
app = typer.Typer(help=tamis.__doc__, no_args_is_help=True, pretty_exceptions_enable=False, add_completion=False)
_groups: dict[str, typer.Typer] = {"": app}
_known_keys: set[str] = set()

SHORT_FLAGS = {"output": ["-o"]}
CONFIG = Annotated[Path | None, typer.Option(envvar="TAMIS_CONFIG", help="A TOML file with any of these settings.")]


def group(name: str, summary: str) -> None:
    """Declare the first word of two-word commands."""
    _groups[name] = typer.Typer(help=summary, no_args_is_help=True)
    app.add_typer(_groups[name], name=name)


def command(name: str) -> Callable[[Run], Run]:
    """Register `run(settings, *arguments)`, which may return an exit status, as `tamis NAME`.

    The fields of `settings` become the flags, and the other parameters pass to typer as they are. ValueError, OSError
    and ModelError mean that the command could not run: their message is printed and the status is 2.
    """

    def register(run: Run) -> Run:
        settings_class: type[Settings] = get_type_hints(run)["settings"]
        fields = settings_class.model_fields
        _known_keys.update(fields)

        def invoke(config: Path | None, **given: Any) -> None:
            flags = {key: value for key in fields if (value := given.pop(key)) is not None}
            try:
                status = run(_settings(settings_class, flags, config), **given)
            except ValidationError as error:
                _fail("; ".join(_describe(problem["loc"], problem["msg"], fields) for problem in error.errors()))
            except BrokenPipeError:
                os._exit(128 + signal.SIGPIPE)  # The reader has left, as `head` does. End as a shell's own tools do.
            except OSError as error:
                _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
            except (ValueError, ModelError, SettingsError) as error:
                _fail(str(error))
            raise typer.Exit(status or 0)

        arguments = [p for p in inspect.signature(run).parameters.values() if p.name != "settings"]
        options = [_option(key, field) for key, field in fields.items()]
        options.append(inspect.Parameter("config", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=CONFIG))
        invoke.__signature__ = inspect.Signature(arguments + options)  # type: ignore[attr-defined]
        invoke.__annotations__ = {p.name: p.annotation for p in arguments + options}
        parent, _, word = name.rpartition(" ")
        _groups[parent].command(word, help=run.__doc__)(invoke)
        return run

    return register


def _option(key: str, field: FieldInfo) -> inspect.Parameter:
    """Flags default to None, so that an absent one lets the environment or the file speak. Pydantic parses values."""
    flag = "--" + key.replace("_", "-")
    kind = field.annotation
    kinds = [kind, *get_args(kind)]
    choices = [value for each in kinds for value in get_args(each) if isinstance(value, str)]
    shown = False if field.is_required() or field.default_factory or not field.default else str(field.default)
    parsed: Any = str | None
    if kind is bool:
        parsed = bool | None
        opposite = f"--{flag[5:]}" if key.startswith("no_") else f"--no-{flag[2:]}"
        flag = f"{flag}/{opposite}"
    elif get_origin(kind) is list:
        parsed = list[str] | None
    metavar = "|".join(choices) or ("N" if int in kinds or float in kinds else "PATH" if Path in kinds else None)
    summary = f"{field.description} Required." if field.is_required() else field.description
    option = typer.Option(flag, *SHORT_FLAGS.get(key, []), help=summary, show_default=shown, metavar=metavar)
    return inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[parsed, option])


def _settings(settings_class: type[Settings], flags: dict[str, Any], config: Path | None) -> Settings:
    try:
        stored = tomllib.loads(config.read_text("utf-8-sig")) if config else {}
    except ValueError as error:
        raise ValueError(f"{config}: {error}") from None
    stored = {key.replace("-", "_"): value for key, value in stored.items()}
    if unknown := stored.keys() - _known_keys:
        raise ValueError(f"{config}: no command has the setting {', '.join(sorted(unknown))}")
    relevant = {key: value for key, value in stored.items() if key in settings_class.model_fields}
    return settings_class(**relevant | EnvSettingsSource(settings_class)() | flags)


def _describe(place: tuple[int | str, ...], problem: str, fields: dict[str, FieldInfo]) -> str:
    problem = problem.removeprefix("Value error, ")
    if place and place[0] in fields:
        return f"--{str(place[0]).replace('_', '-')}: {problem}"
    return f"{'.'.join(map(str, place))}: {problem}" if place else problem


def _fail(message: str) -> NoReturn:
    print(f"tamis: {message}", file=sys.stderr)
    raise typer.Exit(2)


def main() -> None:
    for module in pkgutil.iter_modules(tamis.commands.__path__):
        importlib.import_module(f"tamis.commands.{module.name}")
    try:
        app(prog_name="tamis")
    except Exception:
        sys.excepthook(*sys.exc_info())
        sys.exit(2)  # Python's own 1 would read as "done, with dead letters".

"""The `tamis` program: turns a function of one settings object into a command."""

import gc
import importlib
import inspect
import os
import pkgutil
import signal
import sys
from collections import ChainMap
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NoReturn, TypeVar, get_args, get_origin, get_type_hints

import typer
from pydantic import ValidationError
from pydantic.fields import FieldInfo

import tamis
from tamis.installation import prefer_own_packages
from tamis.settings import Settings, variables

Run = TypeVar("Run", bound=Callable[..., int | None])

# A traceback's local variables would hold record content and secrets.
app = typer.Typer(
    help=tamis.__doc__,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    add_completion=False,
    rich_markup_mode=None,  # Rich's boxes cut long flags short.
    context_settings={"max_content_width": 120},
)
app.callback()(lambda: None)  # Without one, typer takes no name for a command that is loaded alone.
_groups: dict[str, typer.Typer] = {"": app}
_known_keys: set[str] = set()

COMMANDS = [module.name for module in pkgutil.iter_modules([str(Path(__file__).with_name("commands"))])]
"""Each module is named for the first word of its commands."""
SHORT_FLAGS = {"output": ["-o"]}
CONFIG = typer.Option(envvar="TAMIS_CONFIG", metavar="PATH", help="A TOML file with any of these settings.")


def group(name: str, summary: str) -> None:
    """Declare the first word of two-word commands."""
    _groups[name] = typer.Typer(help=summary, no_args_is_help=True)
    app.add_typer(_groups[name], name=name, short_help=summary)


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
                status = run(settings_class(**_gather(name.split()[0], fields, flags, config)), **given)
            except ValidationError as error:
                _fail("; ".join(_describe(problem["loc"], problem["msg"], fields) for problem in error.errors()))
            except BrokenPipeError:
                os._exit(128 + signal.SIGPIPE)  # The reader has left, as `head` does. End as a shell's own tools do.
            except OSError as error:
                _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
            except MemoryError:
                _fail("out of memory")
            except Exception as error:
                from model_runtime.protocol import ModelError  # Slow to import, and most commands use no model.

                if not isinstance(error, ValueError | ModelError):
                    raise
                _fail(str(error))
            raise typer.Exit(status or 0)

        arguments = [p for p in inspect.signature(run).parameters.values() if p.name != "settings"]
        options = [_option(key, field) for key, field in fields.items()]
        options.append(_keyword("config", Annotated[Path | None, CONFIG]))
        invoke.__signature__ = inspect.Signature(arguments + options)  # type: ignore[attr-defined]
        invoke.__annotations__ = {p.name: p.annotation for p in arguments + options}
        parent, _, word = name.rpartition(" ")
        _groups[parent].command(word, help=run.__doc__, short_help=run.__doc__)(invoke)
        return run

    return register


def _option(key: str, field: FieldInfo) -> inspect.Parameter:
    """Flags default to None, so that an absent one lets the environment or the file speak. Pydantic parses values."""
    flag = "--" + key.replace("_", "-")
    kind = field.annotation
    kinds = [kind, *get_args(kind)]
    choices = [value for each in kinds for value in get_args(each) if isinstance(value, str)]
    parsed: Any = str | None
    if kind is bool:
        parsed = bool | None
        opposite = f"--{flag[5:]}" if key.startswith("no_") else f"--no-{flag[2:]}"
        flag = f"{flag}/{opposite}"
    elif get_origin(kind) is list:
        parsed = list[str] | None
    metavar = "|".join(choices) or ("N" if int in kinds or float in kinds else "PATH" if Path in kinds else "TEXT")
    summary = field.description
    if field.is_required():
        summary = f"{summary} Required."
    elif field.default and not field.default_factory:
        summary = f"{summary} Default: {field.default}."
    option = typer.Option(flag, *SHORT_FLAGS.get(key, []), help=summary, metavar=metavar)
    return _keyword(key, Annotated[parsed, option])


def _keyword(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _gather(word: str, fields: dict[str, FieldInfo], flags: dict[str, Any], config: Path | None) -> dict[str, Any]:
    """In falling rank: flags, variables, the file's table for this command, and the file's top level."""
    sources = [flags, variables(), *(_read_config(config, word) if config else ())]
    with_output = next((source for source in sources if "output" in source), {})
    if with_output.keys() & {"input", "dead_letters"} and "output" in fields and "dead_letters" not in fields:
        raise ValueError(
            "`output` is set beside a Kafka service's topics, so it names a topic and not a file: "
            "give -o, or move those settings to a [worker] or [monitor] table of --config"
        )
    return {key: value for key, value in ChainMap(*sources).items() if key in fields}


def _read_config(config: Path, word: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings in the table named for this command, and those for every command."""
    import tomllib

    try:
        stored = tomllib.loads(config.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{config}: {error}") from None
    tables = {name: stored.pop(name) for name in COMMANDS if isinstance(stored.get(name), dict)}
    own, shared = ({key.replace("-", "_"): each[key] for key in each} for each in (tables.get(word, {}), stored))
    if (shared | own).keys() - _known_keys:  # They may belong to commands that are not loaded.
        _load(COMMANDS)
    if unknown := (shared | own).keys() - _known_keys:
        raise ValueError(f"{config}: no command has the setting {', '.join(sorted(unknown))}")
    return own, shared


def _describe(place: tuple[int | str, ...], problem: str, fields: dict[str, FieldInfo]) -> str:
    problem = problem.removeprefix("Value error, ")
    if place and place[0] in fields:
        return f"--{str(place[0]).replace('_', '-')}: {problem}"
    return f"{'.'.join(map(str, place))}: {problem}" if place else problem


def _fail(message: str) -> NoReturn:
    print(f"tamis: {message}", file=sys.stderr)
    raise typer.Exit(2)


def _load(words: list[str], second_word: str = "") -> None:
    """Of a package, only the module named `second_word` is loaded, if there is one."""
    for word in words:
        package = importlib.import_module(f"tamis.commands.{word}")
        names = [module.name for module in pkgutil.iter_modules(getattr(package, "__path__", []))]
        for name in [second_word] if second_word in names else names:
            importlib.import_module(f"{package.__name__}.{name}")


def main() -> None:
    # Looking for them reads every installed package's metadata, and one that is found would see the records.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    prefer_own_packages()
    first_word, second_word, *_ = [*sys.argv[1:3], "", ""]
    _load([first_word] if first_word in COMMANDS else COMMANDS, second_word)
    gc.freeze()
    gc.enable()  # `tamis.__main__` has turned it off.
    try:
        app(prog_name="tamis")
    except Exception:
        sys.excepthook(*sys.exc_info())
        sys.exit(2)  # Python's own 1 would read as "done, with dead letters".
    finally:
        if "triton" in sys.modules:
            gc.unfreeze()  # Triton prints thirty lines about leaks unless its objects are collected.
        else:
            gc.freeze()  # Or the collector would visit every object on the way out.

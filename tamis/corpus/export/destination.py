"""Where an export goes: one file, or a folder with a file for each file of verdicts."""

import re
from collections.abc import Collection, Sequence

from streams.files.folders import is_folder, list_files
from streams.files.locations import base_name, canonical, join, path_text, suffix
from streams.files.writers import check_outputs, is_stdout, remove_file
from tamis.corpus.export.settings import ExportSettings

_OWN_FILE = re.compile(r"tamis-\d{5,}\.(?:jsonl(?:\.gz|\.zst)?|parquet)")


def output_folder(settings: ExportSettings) -> str | None:
    """`--output-format` makes a folder of a name with no extension, since pathlib drops the slash at its end."""
    if not (output := settings.output) or is_stdout(output):
        return None
    is_named_as_folder = output.endswith("/") or (settings.output_format and not suffix(output))
    return output if is_named_as_folder or is_folder(output) else None


def part_target(folder: str, number: int, settings: ExportSettings) -> str:
    """The verdicts' own name is not used: `datasets` would make a split of one with a word such as `test` in it."""
    return join(folder, f"tamis-{number:05}.{settings.output_format or 'jsonl'}")


def check_destination(settings: ExportSettings, files: Sequence[str]) -> None:
    if folder := output_folder(settings):
        for path in [*files, *filter(None, [settings.removed])]:
            if canonical(path).startswith(canonical(folder) + "/"):
                raise ValueError(f"{path_text(path)} is in the output folder, where it would be read as a part of it")
    elif settings.output_format and not (settings.output or "-.jsonl").lower().endswith(f".{settings.output_format}"):
        raise ValueError("--output-format is for -o FOLDER/, with its slash. A file's format comes from its extension")
    first = part_target(folder, 0, settings) if folder else settings.output
    check_outputs([first, *filter(None, [settings.removed])], files)


def remove_earlier_parts(folder: str, written: Collection[str]) -> None:
    """What an earlier export left would come back as duplicates. Files of other names are not Tamis's to remove."""
    for path in list(list_files([folder], _OWN_FILE.fullmatch)) if is_folder(folder) else ():
        if base_name(path) not in written and canonical(path) == canonical(join(folder, base_name(path))):
            remove_file(path)

"""Labels in a spreadsheet: a column `id`, and a column for each question."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from streams.files.csv_rows import CsvFile
from streams.files.inputs import BadFile, decompressed, open_input
from streams.files.locations import path_text
from streams.messages import DeadLetter, Source, place

ID_COLUMNS = ("id", "event_id")
_OTHER_COLUMNS = ("label", "group", "language", "lang")
_TABLE_NAME = re.compile(r"\.[ct]sv(?:\.\w+)?$", re.IGNORECASE)
_ROUNDED_NUMBER = re.compile(r"\d(?:[.,]\d+)?E\+\d+")


def is_table(path: str) -> bool:
    return bool(_TABLE_NAME.search(path_text(path)))


def label_rows(
    path: str, questions: Collection[str], fields: Collection[str], in_records: bool
) -> Iterator[tuple[dict[str, Any], Source]]:
    """Each row as a label's record. Its other columns are passed over, since people keep notes and URLs there."""
    name = path_text(path)
    with open_input(path) as stored:
        try:
            table = CsvFile(decompressed(stored), name, [*ID_COLUMNS, *questions, *fields, *_OTHER_COLUMNS])
        except BadFile as problem:
            raise ValueError(f"{name}: {problem}") from None
        id_column = next((column for column in ID_COLUMNS if column in table.columns), None)
        if id_column is None and not in_records:
            raise ValueError(f"{name}: labels need a column id, beside a column for each question")
        for row in table.rows():
            if isinstance(row, DeadLetter):
                if in_records:
                    continue
                raise ValueError(f"{place(row.source)}: {row.reasons[0]}")
            record: dict[str, Any] = row.cells | {"id": row.cells.get(id_column or "", "")}
            if _ROUNDED_NUMBER.fullmatch(record["id"]) and not in_records:
                raise ValueError(f"{place(row.source)}: the spreadsheet has rounded the id: format its column as text")
            if labels := {question: record[question] for question in questions if question in record}:
                record["labels"] = labels
            yield record, row.source

"""What an export did."""

from collections.abc import Collection
from dataclasses import dataclass

from streams.files.shards import Inventory


@dataclass(frozen=True)
class ExportSummary:
    actions: dict[str, int]
    """Of all the verdicts that were read. Dead letters are under `error`."""
    written: int
    exact_duplicates: int
    near_duplicates: int
    repeated_ids: int
    """Written pages that have the id of another. It is 0 if duplicates were not looked for."""
    text_formats: dict[str, int]
    """Of the pages with one of the wanted actions."""
    unreadable: int
    """Records that are not the verdict of a page."""
    first_problem: str
    inventory: Inventory
    """Its `missing` has the inputs of `tamis pages` that the folders of shards lack."""

    def lines(self, exported_actions: Collection[str]) -> list[str]:
        others = {name: count for name, count in self.actions.items() if name not in exported_actions}
        left_out = {"exact duplicates": self.exact_duplicates, "near duplicates": self.near_duplicates} | others
        lines = [f"Exported {self.written:,} of {sum(self.actions.values()):,} pages"]
        if any(left_out.values()):
            lines[0] += ". Left out:"
        return [*lines, *(f"  {name:<20}{count:>10,}" for name, count in left_out.items() if count), *self.warnings()]

    def warnings(self) -> list[str]:
        warnings = []
        if len(self.text_formats) > 1:
            counts = " and ".join(f"{count:,} {name}" for name, count in self.text_formats.items())
            warnings.append(f"The texts are of two formats, {counts}: metadata.text_format tells them apart.")
        if self.repeated_ids:
            warnings.append(f"Pages with the id of another: {self.repeated_ids:,}. metadata.source tells them apart.")
        if self.unreadable:
            warnings.append(f"Records that could not be read: {self.unreadable:,}. The first is {self.first_problem}")
        return [*warnings, *self.inventory.remarks()]

from typing import Literal, Self, get_args

from pydantic import Field, model_validator

from tamis.settings import Location, Settings

Action = Literal["keep", "keep_unchecked", "review", "retry", "drop"]
ACTIONS: tuple[Action, ...] = get_args(Action)
"""From the best copy of a page to the worst."""


class ExportSettings(Settings):
    output: Location | None = Field(
        None, description="A path or URL: .jsonl, .jsonl.gz, .jsonl.zst, .parquet or FOLDER/."
    )
    output_format: Literal["jsonl", "jsonl.gz", "jsonl.zst", "parquet"] | None = Field(
        None, description="Of the files in a folder. Default: jsonl."
    )
    action: list[Action] = Field(
        ["keep", "keep_unchecked"], min_length=1, description="Export the pages with this action. Repeatable."
    )
    dedup: Literal["near", "exact", "none"] = Field(
        "near", description="Remove near and exact duplicates, only exact ones, or none."
    )
    similarity: float = Field(0.8, ge=0.5, le=1, description="The least Jaccard similarity of near duplicates.")
    removed: Location | None = Field(None, description="List the removed pages here, each with the copy that was kept.")
    memory_mb: int = Field(128, ge=128, description="Memory for finding duplicates. The rest spills to TMPDIR.")
    workers: int | None = Field(None, gt=0, description="Files to work on at once. Default: one for each core.")
    ray: str | None = Field(None, description="Read and write the files on the Ray cluster at this address, or local.")

    @model_validator(mode="after")
    def _check_removed(self) -> Self:
        if self.removed and self.dedup == "none":
            raise ValueError("--removed lists duplicates, and --dedup none looks for none")
        return self

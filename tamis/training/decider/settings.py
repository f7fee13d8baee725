"""The flags of `tamis train decider`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, SecretStr

from tamis.evaluation.settings import LabelSettings
from tamis.pages import PageFormatSettings
from tamis.settings import Location, Settings

MergeWeight = Annotated[float, Field(gt=0, le=1)]


class Recipe(Settings):
    """How the weights are trained."""

    model: str = Field(description="The base: flash, decider, or a hub id or folder of Decider, Qwen3.5 or Llama.")
    output: Path = Field(description="The checkpoint's folder. A run that was cut short there goes on.")
    method: Literal["lora", "full"] = Field("lora", description="Train an adapter, or every weight.")
    epochs: int = Field(2, gt=0, description="Passes over the examples.")
    learning_rate: float | None = Field(
        None, gt=0, allow_inf_nan=False, description="Its peak. Default: 2e-4 for LoRA, 2e-5 for every weight."
    )
    batch_size: int = Field(8, gt=0, description="Examples in one step, over all devices.")
    lora_rank: int = Field(16, gt=0, description="The rank of the adapters.")
    merge_weight: list[MergeWeight] = Field(
        [], description="A share of the trained change to keep. Repeatable. Default: the best of 0.25, 0.5, 0.75 and 1."
    )
    runs: int = Field(1, gt=0, description="Average the weights of so many runs, each with its own seed.")
    seed: int = Field(0, ge=0, description="The first run's seed.")
    cached_state: bool = Field(False, description="Let the state attend only to itself, so that it can be cached.")
    locate_epochs: int | None = Field(None, gt=0, description="Passes over the examples with spans. Default: --epochs.")
    locate_learning_rate: float | None = Field(
        None, gt=0, allow_inf_nan=False, description="The peak for locate. Default: --learning-rate."
    )
    drop_locate: bool = Field(False, description="Leave out the base's locate adapter. Examples with spans start anew.")
    attention_warmup: float = Field(
        0.3,
        ge=0,
        le=0.9,
        description="The share of the steps in which a generative base's attention turns bidirectional.",
    )
    batch_tokens: int = Field(4_096, gt=0, description="Tokens packed into one pass. It moves memory, not the result.")
    max_tokens: int = Field(8_192, gt=0, description="Longest sequence to train on.")
    dtype: Literal["float32", "bfloat16"] | None = Field(
        None, description="The precision of training. Default: bfloat16 on CUDA, float32 on a CPU."
    )
    device: str | None = Field(None, description="cpu, cuda or cuda:N. Default: cuda where there is one.")
    save_every_s: float = Field(300, ge=0, description="How often to save the state that a run resumes from.")


class TrainSettings(LabelSettings, PageFormatSettings, Recipe):
    """The recipe, and where its examples come from."""

    policy: Path | None = Field(None, description="The inputs are records, to be asked this policy's questions.")
    extractor: Literal["trafilatura", "resiliparse"] = Field(
        "trafilatura", description="Finds the main text of pages. Give the one that you sort them with."
    )
    verdicts: list[Location] = Field([], description="Files or folders of verdicts, to learn from. Repeatable.")
    db: Location | None = Field(None, description="A review database, as a path or URL, whose labels are examples.")
    teacher: Location | None = Field(
        None, description="A model whose probabilities take the place of the training labels."
    )
    model_api_key: SecretStr | None = Field(None, description="For a hosted teacher.")
    send_images: bool = Field(False, description="Show a hosted teacher the images in records too, unmasked.")
    development: list[Location] = Field(
        [], description="Examples that choose the merge weight and the temperature. Repeatable. Default: held out."
    )
    other_tasks: list[Location] = Field(
        [], description="Examples of what the model should not forget. The merge weight heeds them. Repeatable."
    )
    evaluation: list[Location] = Field(
        [], description="Examples on which the result is compared with the base. Repeatable. Default: held out."
    )
    held_out: float = Field(0.1, gt=0, le=0.4, description="The share of the groups to hold out for each of the two.")
    credits: Path | None = Field(None, description="Markdown for the card, such as the data's sources and licences.")

    @property
    def reads_records(self) -> bool:
        """Labels and verdicts without a policy are for the built-in one for pages, as in `tamis distill`."""
        return bool(self.policy or self.labels or self.label_field or self.verdicts)

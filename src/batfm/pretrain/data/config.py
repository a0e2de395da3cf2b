"""The `data` and `augment` sections of a run's settings."""

from typing import Annotated, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from batfm.augment.policy import Policy
from batfm.config.class_paths import ClassSpecs
from batfm.config.files import parse_structure
from batfm.config.sections import Location, Section

_LISTED = BeforeValidator(parse_structure)


class DataConfig(Section):
    shards: Annotated[Location | list[Location] | None, _LISTED] = None
    """The folder that `batfm shard` wrote, or a copy of it on S3; or a list of those. Required."""
    weights: Annotated[list[PositiveFloat] | None, _LISTED] = None
    """Each folder's share of every batch. By default, its share of the samples."""
    val_shards: Location | None = None
    """Shards for the validation loss."""
    batch_size: Annotated[int, Field(ge=2)] = 256
    """Pairs a batch, over all devices."""
    workers: NonNegativeInt | None = None
    """Loader processes a device, at most its share of the cores. By default, as many as help."""
    cache: str | None = None
    """A node-local folder, which may name variables such as `$TMPDIR`. By default, in temp."""
    copy_to_cache: bool = False
    """Copy all the shards there first. Otherwise shards on S3 are streamed."""
    one_patch_a_recording: bool = False
    """Train on each recording's strongest patch alone."""
    val_samples: PositiveInt = 2048
    """The most patches that a validation loss uses."""

    @property
    def locations(self) -> list[str]:
        return [self.shards] if isinstance(self.shards, str) else self.shards or []

    @model_validator(mode="after")
    def _has_a_weight_a_folder(self) -> Self:
        if self.weights is not None and len(self.weights) != len(self.locations):
            raise ValueError("weights needs one number for each folder of data.shards")
        return self


class AugmentConfig(Policy):
    extra: ClassSpecs = ()
    """Modules that then change each batch of views in turn, as a list of class paths."""

"""The settings of `explore`. Each step has a section, and `STEP: false` switches it off."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from batfm.config.files import merge_overrides, read_layers
from batfm.config.sections import Location, Section, build
from batfm.explorer.egci import LAG
from batfm.matching.match import THRESHOLD
from batfm.storage.atomic import PathLike


def _listed(value: object) -> object:
    """On the command line, a list is written with commas."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return value if isinstance(value, list | tuple) else [value] if value else []


_LISTED = BeforeValidator(_listed)


class StepConfig(Section):
    enabled: bool = True


class MapConfig(StepConfig):
    neighbours: Annotated[int, Field(ge=2, le=100)] = 15
    """UMAP's. More show the broad layout, and fewer the fine one."""
    min_distance: Annotated[float, Field(ge=0, le=1)] = 0.1
    """UMAP's. Less packs the points more tightly."""


class ClustersConfig(StepConfig):
    method: Literal["hdbscan", "gmm"] = "hdbscan"
    """`hdbscan` leaves stragglers out; `gmm`, a Gaussian mixture, gives every chunk a cluster."""
    min_size: Annotated[int, Field(ge=2)] | None = None
    """HDBSCAN's smallest cluster, in chunks. By default, half the root of their number."""
    count: Annotated[int, Field(ge=1, le=500)] | None = None
    """The mixture's components. By default, the number with the best BIC."""


class BiasConfig(StepConfig):
    keys: Annotated[tuple[str, ...], _LISTED] = ()
    """Manifest keys to test, besides site, recorder, hour and label."""


class EgciConfig(StepConfig):
    lag: Annotated[int, Field(ge=2, le=2048)] = LAG
    """In samples."""


class TemplatesConfig(StepConfig):
    examples: Annotated[tuple[Location, ...], _LISTED] = ()
    """Recordings, folders or manifests. Each recording gives its loudest call."""
    boxes: Location | None = None
    """Raven, Audacity or CSV annotations of the examples. Each event is then a template."""
    threshold: Annotated[float, Field(gt=0, le=1)] = THRESHOLD
    """The lowest correlation that is a hit."""


class OutsideConfig(StepConfig):
    tables: Annotated[tuple[Location, ...], _LISTED] = ()
    """Other classifiers' tables, annotation files, or folders of those."""


class LinksConfig(StepConfig):
    steps: PositiveInt = 150
    """Of the graph transformer's training."""


class ExploreConfig(Section):
    chunk_s: Annotated[float, Field(ge=0.05, le=60)] = 5.0
    """A remainder under a fifth of this joins the chunk before it."""
    target: str = "label"
    """The manifest key that names species."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Fixes the map, the clusters and the links."""
    map: MapConfig = MapConfig()
    clusters: ClustersConfig = ClustersConfig()
    bias: BiasConfig = BiasConfig()
    egci: EgciConfig = EgciConfig()
    templates: TemplatesConfig = TemplatesConfig()
    outside: OutsideConfig = OutsideConfig()
    graph: StepConfig = StepConfig()
    links: LinksConfig = LinksConfig()


def load_config(config: PathLike | None, *overrides: str | Mapping[str, Any]) -> ExploreConfig:
    steps = [name for name, value in ExploreConfig() if isinstance(value, StepConfig)]
    layers = [layer.settings for layer in read_layers(config)] if config else []
    settings = {
        f"{key}.enabled" if key in steps and value is not None else key: value
        for layer in (*layers, merge_overrides(overrides))
        for key, value in layer.items()
    }
    return build(ExploreConfig, settings)

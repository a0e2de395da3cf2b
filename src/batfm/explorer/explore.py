"""`explore`: what is in an archive, and whether its structure is biology or equipment."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from batfm.errors import BatfmError, did_you_mean, needing_extra
from batfm.explorer.config import ExploreConfig, load_config
from batfm.manifests.inputs import InputPaths, Inputs
from batfm.manifests.ledger import LEDGER_NAME, Ledger, NothingUsable, open_ledger
from batfm.manifests.outcome import Outcome
from batfm.matching.templates import read_templates
from batfm.models.loading import Model, load
from batfm.spectrogram.grid import Grid
from batfm.storage.atomic import PathLike, local, output_file, write_json
from batfm.storage.cache import Cache
from batfm.storage.lock import sole_writer
from batfm.storage.versioned import read_versioned

with needing_extra("explore", "batfm explore"):
    for _name in ("umap", "torch_geometric"):  # slow to import, so only where they are used
        if not find_spec(_name):
            raise ImportError(f"No module named {_name!r}")
    import pandas as pd

    from batfm.explorer.chunks import Archive, Failures
    from batfm.explorer.findings import Findings
    from batfm.explorer.listening import Listening
    from batfm.explorer.outputs import EXPLORE_VERSION, MANIFEST_NAME, write_outputs
    from batfm.explorer.outside import read_outside
    from batfm.explorer.report import write_report

_SUMMARY_NAME = "explore.json"


@dataclass(frozen=True)
class Exploration(Outcome):
    summary: dict[str, Any] = field(default_factory=dict)  # as in explore.json


def explore(
    model: Model,
    source: InputPaths,
    out: PathLike,
    *overrides: str | Mapping[str, Any],
    config: PathLike | None = None,
    time_expansion: float | None = None,
    accelerator: str = "auto",
) -> Exploration:
    """Write `report.html` and Parquet tables to the folder `out`. A rerun reuses what it can.

    An override is `"key=value"`, or a mapping of such keys to values.
    """
    settings, folder = load_config(config, *overrides), local(out)
    inputs = Inputs(source, exclude=folder)
    output_file(folder / MANIFEST_NAME, (".jsonl",), inputs.named)
    with sole_writer(folder), closing(Cache(folder / "cache" / "explore-1.sqlite")) as cache:
        summary_file = folder / _SUMMARY_NAME
        earlier = read_versioned(summary_file, EXPLORE_VERSION) if summary_file.exists() else {}
        with open_ledger(folder / LEDGER_NAME) as ledger:
            found = _listen(model, inputs, settings, cache, ledger, time_expansion, accelerator)
        _analyse(found)
        files = write_outputs(found, folder)
        write_report(found, folder / "report.html", files, ledger.count)
        for name in set(earlier.get("files", ())) - set(files):  # of steps that are now off
            (folder / Path(name).name).unlink(missing_ok=True)
        summary = {
            "format_version": EXPLORE_VERSION,
            "config": settings.model_dump(),
            "recordings": len(found.recordings),
            "chunks": len(found.chunks),
            "clusters": sum(row["cluster"] >= 0 for row in found.clusters),
            "bias": found.verdict and found.verdict._asdict(),
            "links": found.links and found.links["verdict"],
            "notes": found.notes,
            "files": files,
        }
        write_json(summary_file, summary)
    return Exploration(folder, len(found.recordings), ledger.count, summary)


def _listen(
    model: Model,
    inputs: Inputs,
    config: ExploreConfig,
    cache: Cache,
    ledger: Ledger,
    time_expansion: float | None,
    accelerator: str,
) -> Findings:
    """What the user gave is checked first, and the long steps come last."""
    encoder = load(model, accelerator=accelerator)
    own_grid = encoder.grid_for(inputs)
    grid = own_grid if isinstance(own_grid, Grid) else Grid()
    time_expansion, wanted = time_expansion or grid.assumed_expansion, config.templates
    has_examples = wanted.enabled and wanted.examples
    templates = (
        read_templates(wanted.examples, wanted.boxes, grid, time_expansion) if has_examples else []
    )
    archive = Archive.read(inputs, config.chunk_s, time_expansion, ledger)
    keys = archive.keys(config.target)
    if absent := sorted({config.target, *config.bias.keys} - {"label", *keys}):
        raise BatfmError(f"no recording has the key {absent[0]!r}.{did_you_mean(absent[0], keys)}")
    tables = config.outside.tables if config.outside.enabled else ()
    outside = read_outside(tables, inputs, archive) if tables else None

    listening = Listening(archive, cache, Failures(), inputs.threads(None))
    embeds = config.map.enabled or config.clusters.enabled or config.links.enabled
    embeddings = listening.embeddings(encoder, own_grid) if embeds else None
    chunks = pd.DataFrame(archive.chunks).astype({"start_s": float, "end_s": float})
    if config.egci.enabled:
        chunks[["entropy", "egci"]] = listening.complexities(config.egci.lag)
    hits = listening.hits(templates, wanted.threshold, grid) if templates else None
    for number, cause in sorted(listening.failures.items()):
        ledger.add(archive.recordings[number].entry.path, cause)
    if (keys := keys.drop(index=list(listening.failures))).empty:
        raise NothingUsable.of(ledger.count, ledger.first)

    found = Findings(config, archive, cache, keys, chunks[chunks.recording.isin(keys.index)].copy())
    if embeddings:
        found.add_embeddings(embeddings)
    if hits:
        found.add_hits(templates, hits)
    if outside is not None:
        found.add_outside(outside)
    return found


def _analyse(found: Findings) -> None:
    config = found.config
    if config.map.enabled or config.clusters.enabled:
        found.add_map()
    if config.bias.enabled and config.clusters.enabled:
        found.add_bias()
    if config.graph.enabled or config.links.enabled:
        found.add_graph()
    if config.links.enabled:
        found.add_links()

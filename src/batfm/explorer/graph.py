"""The knowledge graph: recordings, and all that each is linked to."""

import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from batfm.storage.atomic import atomic_write
from batfm.taxa.codes import is_unidentified

SPECIES = "species"
_RELATIONS = {
    "site": "recorded_at",
    "recorder": "recorded_by",
    "night": "recorded_on",
    "cluster": "in_cluster",
    "template": "matches",
    SPECIES: "holds",
}
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Edges:
    """From recordings to the nodes of one kind."""

    names: list[str]
    table: pd.DataFrame  # recording, node, and the count of chunks or hits behind the link


def edges_of(links: dict[str, pd.Series]) -> dict[str, Edges]:
    """Each series has the recording as its index, and may repeat it."""
    graph = {}
    for kind, series in links.items():
        named = series.dropna().astype(str)
        named = named[~named.map(is_unidentified).astype(bool)] if kind == SPECIES else named
        if len(named):
            nodes, names = pd.factorize(named, sort=True)
            pairs = pd.DataFrame({"recording": named.index, "node": nodes})
            graph[kind] = Edges(list(names), pairs.value_counts(sort=False).reset_index())
    return graph


def write_graphml(path: Path, paths: pd.Series, graph: dict[str, Edges]) -> None:
    pages = Environment(
        loader=PackageLoader("batfm.explorer"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: _NOT_XML.sub("\ufffd", value) if isinstance(value, str) else value,
        trim_blocks=True,
    )
    with atomic_write(path) as file:
        template = pages.get_template("graph.graphml")
        template.stream(paths=paths, graph=graph, relations=_RELATIONS).dump(file, "utf-8")

"""The knowledge graph: recordings, and all that each is linked to."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from batfm.reports.pages import xml_templates
from batfm.storage.atomic import atomic_write

SPECIES = "species"
_RELATIONS = {
    "site": "recorded_at",
    "recorder": "recorded_by",
    "night": "recorded_on",
    "cluster": "in_cluster",
    "template": "matches",
    SPECIES: "holds",
}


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
        if len(named):
            nodes, names = pd.factorize(named, sort=True)
            pairs = pd.DataFrame({"recording": named.index, "node": nodes})
            graph[kind] = Edges(list(names), pairs.value_counts(sort=False).reset_index())
    return graph


def write_graphml(path: Path, paths: pd.Series, graph: dict[str, Edges]) -> None:
    pages = xml_templates("batfm.explorer").overlay(trim_blocks=True)
    with atomic_write(path) as file:
        template = pages.get_template("graph.graphml")
        template.stream(paths=paths, graph=graph, relations=_RELATIONS).dump(file, "utf-8")

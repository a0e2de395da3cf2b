"""The commands of `batfm.evaluate`."""

from typing import Annotated

from typer import Option, Typer

import batfm
from batfm.cli.options import (
    Accelerator,
    GroupBy,
    Input,
    ManifestFile,
    Model,
    OutFile,
    OutFolder,
    Precision,
    TimeExpansion,
    Workers,
)
from batfm.cli.table import print_table

app = Typer()


@app.command()
def probe(
    model: Model,
    manifest: ManifestFile,
    out: OutFolder,
    target: Annotated[str, Option(help="The manifest key to predict.")] = "label",
    group_by: GroupBy = None,
    folds: Annotated[int, Option(help="How many of the five 80/20 splits to pool.")] = 5,
    baselines: Annotated[
        bool, Option(help="Also score random weights, ImageNet's and call parameters.")
    ] = True,
    time_expansion: TimeExpansion = None,
    accelerator: Accelerator = "auto",
    precision: Precision = "auto",
) -> None:
    """Score an encoder beside its baselines, on groups that the classifiers have not seen."""
    result = batfm.probe(
        model,
        manifest,
        out,
        target=target,
        group_by=group_by,
        folds=folds,
        baselines=baselines,
        time_expansion=time_expansion,
        accelerator=accelerator,
        precision=precision,
    )
    print(
        "Balanced accuracy {balanced_accuracy:.3f} (chance {chance:.3f}), accuracy {accuracy:.3f}, "
        "on {tested} recordings".format(**result)
    )
    rows = [
        (
            name,
            "{balanced_accuracy:.3f} ({:.2f}–{:.2f})".format(
                *scores["intervals"]["balanced_accuracy"], **scores
            ),
            *(s["balanced_accuracy"] for s in (scores["knn"], *scores["few_shot"].values())),
            scores["recorder"] and scores["recorder"]["balanced_accuracy"],
        )
        for name, scores in {"encoder": result, **result["baselines"]}.items()
    ]
    shots = (f"{shots}-shot" for shots in result["few_shot"])
    print_table(("balanced accuracy", "linear (95%)", "k-NN", *shots, "recorder"), rows)
    print(f"Open {out / 'report.html'}")


@app.command()
def embed(
    model: Model,
    source: Input,
    out: OutFile,
    time_expansion: TimeExpansion = None,
    accelerator: Accelerator = "auto",
    precision: Precision = "auto",
    workers: Workers = None,
) -> None:
    """Write each recording's embedding to a Parquet file."""
    done = batfm.embed(
        model,
        source,
        out,
        time_expansion=time_expansion,
        accelerator=accelerator,
        precision=precision,
        workers=workers,
    )
    print(f"Embedded {done.recordings} recordings: {done.out}")

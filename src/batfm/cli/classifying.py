"""Commands that go from a few labels to vetted tables."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import batfm
from batfm.cli.options import (
    Accelerator,
    GroupBy,
    Input,
    ManifestFile,
    Model,
    OutFile,
    OutFolder,
    SpeciesLists,
    TimeExpansion,
    Workers,
)
from batfm.cli.table import print_table

app = Typer()
Target = Annotated[str, Option(help="The manifest key that holds the labels.")]


@app.command()
def fit(
    model: Model,
    manifest: ManifestFile,
    out: OutFolder,
    target: Target = "label",
    about: Annotated[
        str | None,
        Option(help="What the labels describe: calls or background. By default, by the key."),
    ] = None,
    group_by: GroupBy = None,
    vetted_only: Annotated[bool, Option("--vetted-only", help="Leave out automatic IDs.")] = False,
    time_expansion: TimeExpansion = None,
    accelerator: Accelerator = "auto",
) -> None:
    """Fit a calibrated classifier to 5 or more labelled recordings a class."""
    scores = batfm.fit(
        model,
        manifest,
        out,
        target=target,
        about=about,
        group_by=group_by,
        vetted_only=vetted_only,
        time_expansion=time_expansion,
        accelerator=accelerator,
    )
    tested = {row["name"]: row for row in scores["per_class"]}
    keys = ("precision", "recall")
    rows = [(c, n, *map(tested.get(c, {}).get, keys)) for c, n in scores["examples"].items() if n]
    print_table((target, "examples", *keys), rows)
    low, high = scores["intervals"]["balanced_accuracy"]
    print(
        f"On {scores['tested']} held-out recordings: balanced accuracy "
        f"{scores['balanced_accuracy']:.2f} ({low:.2f}–{high:.2f}), "
        f"{scores['no_id_share']:.0%} NoID. The head is {out}"
    )


@app.command()
def predict(
    head: Annotated[Path, Argument(help="The folder that `batfm fit` wrote.")],
    source: Input,
    out: OutFile,
    species_lists: SpeciesLists = None,
    time_expansion: TimeExpansion = None,
    accelerator: Accelerator = "auto",
    workers: Workers = None,
) -> None:
    """Write each recording's label and top five, and the activity of each site and night."""
    done = batfm.predict(
        head,
        source,
        out,
        species_lists=species_lists,
        time_expansion=time_expansion,
        accelerator=accelerator,
        workers=workers,
    )
    print_table(("label", "recordings"), done.counts.items())
    print(f"Labelled {done.recordings} recordings: {done.out}")


@app.command()
def serve(
    source: Annotated[
        list[str] | None,
        Argument(metavar="[INPUT]...", help="Folders or manifests. Nothing else is served."),
    ] = None,
    model: Annotated[
        str | None, Option("--model", "--head", help="A head from `batfm fit`, or any MODEL.")
    ] = None,
    workspace: Annotated[Path, Option(help="Holds labels and uploads.")] = Path("batfm-workspace"),
    species_lists: SpeciesLists = None,
    host: Annotated[str, Option(help="Any address but loopback needs the token.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8642,
    token: Annotated[
        str | None, Option(envvar="BATFM_TOKEN", help="By default, a new one where one is needed.")
    ] = None,
    upload_limit: Annotated[str, Option(help="The largest file to accept.")] = "200MB",
    time_expansion: TimeExpansion = None,
    accelerator: Accelerator = "auto",
) -> None:
    """See, hear and vet recordings in a browser, then refit and export."""
    batfm.serve(
        source or (),
        model=model,
        workspace=workspace,
        species_lists=species_lists,
        host=host,
        port=port,
        token=token,
        upload_limit=upload_limit,
        time_expansion=time_expansion,
        accelerator=accelerator,
    )


@app.command()
def vetted_labels(
    workspace: Annotated[Path, Argument(help="The workspace of `batfm serve`.")], out: OutFile
) -> None:
    """Write the labels that were vetted in the browser as a manifest."""
    done = batfm.vetted_labels(workspace, out)
    print(f"Wrote {done.recordings} recordings: {done.out}")


@app.command()
def activity(manifest: ManifestFile, out: OutFile, target: Target = "label") -> None:
    """Count a manifest's labels by site and night."""
    done = batfm.activity(manifest, out, target=target)
    print(f"Counted {done.recordings} recordings: {done.out}")


@app.command()
def nabat(
    manifest: ManifestFile,
    out: OutFile,
    species_list: Annotated[str, Option(help="The name of the project's species list.")] = "",
    vetter: Annotated[str, Option(help="For labels that name no vetter.")] = "",
    template: Annotated[
        str, Option(help="stationary, mobile, or a template file from the portal.")
    ] = "stationary",
    timezone: Annotated[str | None, Option(help="For times in UTC, as America/Denver.")] = None,
) -> None:
    """Write vetted labels as a CSV for NABat's bulk upload."""
    done = batfm.nabat(
        manifest,
        out,
        species_list=species_list,
        vetter=vetter,
        template=template,
        timezone=timezone,
    )
    print(f"Wrote {done.recordings} vetted recordings: {done.out}")


@app.command()
def darwin_core(
    manifest: ManifestFile,
    out: OutFile,
    title: Annotated[str, Option(help="Of the data set.")] = "Acoustic records of bats",
    publisher: Annotated[str, Option(help="Your organisation.")] = "",
    licence: Annotated[str, Option(help="CC0, CC-BY or CC-BY-NC.")] = "CC-BY-NC",
    square_degrees: Annotated[
        float, Option(help="Coarsen positions to squares of this side. 0 publishes exact ones.")
    ] = 0.1,
    names: Annotated[Path | None, Option(help="A table of code and scientific_name.")] = None,
) -> None:
    """Write vetted species as a Darwin Core archive for GBIF, with positions coarsened."""
    done = batfm.darwin_core(
        manifest,
        out,
        title=title,
        publisher=publisher,
        licence=licence,
        square_degrees=square_degrees,
        names=names,
    )
    print(f"Wrote the records of {done.recordings} vetted recordings: {done.out}")

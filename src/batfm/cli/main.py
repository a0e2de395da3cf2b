"""The `batfm` command. A command imports its step only when it runs, so `--help` is instant."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import batfm
from batfm.errors import BatfmError

app = typer.Typer(
    help="Turn unlabelled bat recordings into a foundation model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Input = Annotated[list[Path], Argument(metavar="INPUT...", help="A manifest, a folder or files.")]
Model = Annotated[
    str, Argument(help="A run folder, a checkpoint, random:BACKBONE or imagenet:BACKBONE.")
]
ManifestFile = Annotated[Path, Argument(help="A JSONL manifest.")]
ShardFolder = Annotated[Path, Argument(help="The folder that `batfm shard` wrote.")]
Overrides = Annotated[
    list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Settings, as in seed=1.")
]
OutFolder = Annotated[Path, Option(help="The folder to write.")]
OutFile = Annotated[Path, Option(help="The file to write.")]
Labels = Annotated[
    Path | None, Option(help="A table of labels: CSV, xlsx, Kaleidoscope, SonoBat or NABat.")
]
TimeExpansion = Annotated[
    float | None,
    Option(min=1, help="The factor for files that are too slow for bats and do not state one."),
]
GroupBy = Annotated[
    str | None,
    Option(help="The key to keep on one side. By default `group`, else site and night."),
]
Seed = Annotated[int, Option(min=0, help="Fixes every random choice.")]
Workers = Annotated[int | None, Option(min=1, help="Threads. By default one a core, up to 16.")]
Accelerator = Annotated[str, Option(help="auto, cpu or cuda.")]
Precision = Annotated[str, Option(help="auto, bf16 or fp32.")]


@app.command()
def demo(
    out: OutFolder = Path("demo"),
    recordings: Annotated[
        Path | None, Option(help="Your own recordings, in place of simulated ones.")
    ] = None,
    labels: Labels = None,
    time_expansion: TimeExpansion = None,
    steps: Annotated[int, Option(min=1, help="Training steps.")] = 300,
    count: Annotated[int, Option(min=10, help="Recordings to simulate.")] = 500,
) -> None:
    """Run the whole path in minutes on a CPU, and write a report."""
    page = batfm.demo(
        out, recordings, labels=labels, time_expansion=time_expansion, steps=steps, count=count
    )
    print(f"Open {page}")


@app.command()
def simulate(
    out: OutFolder,
    count: Annotated[int, Option(help="Recordings.")] = 200,
    seed: Seed = 0,
    duration: Annotated[float, Option(help="Seconds a recording.")] = 2.0,
    sites: Annotated[int, Option(help="Sites, each surveyed for four nights.")] = 12,
    recorders: Annotated[int, Option(help="Recorders, shared among the sites.")] = 6,
    workers: Workers = None,
) -> None:
    """Write simulated recordings, with their species and true call and buzz times."""
    done = batfm.simulate(
        out, count, seed, duration_s=duration, sites=sites, recorders=recorders, workers=workers
    )
    print(f"Simulated {done.recordings} recordings: {done.out}")


@app.command()
def catalog(
    source: Input,
    out: OutFile,
    labels: Labels = None,
    label_from_folder: Annotated[
        bool, Option("--label-from-folder", help="Label each file with its folder's name.")
    ] = False,
    time_expansion: TimeExpansion = None,
    workers: Workers = None,
) -> None:
    """List a folder's recordings, with their metadata and labels, in a manifest."""
    done = batfm.catalog(
        source,
        out,
        labels=labels,
        label_from_folder=label_from_folder,
        time_expansion=time_expansion,
        workers=workers,
    )
    print(f"Listed {done.recordings} recordings: {done.out}")


@app.command()
def split(
    manifest: ManifestFile,
    out: OutFolder,
    val_share: Annotated[float, Option(help="The share of recordings to hold out.")] = 0.1,
    group_by: GroupBy = None,
    seed: Seed = 0,
) -> None:
    """Split a manifest into train.jsonl and val.jsonl, keeping groups whole."""
    done = batfm.split(manifest, out, val_share=val_share, group_by=group_by, seed=seed)
    for side, path in (("train", done.train), ("val", done.val)):
        print(
            "{path}: {recordings} recordings, {groups} groups".format(path=path, **done.audit[side])
        )
    shared = done.audit["on_both_sides"].items()
    print("On both sides: " + ", ".join(f"{n} {key.replace('_', ' ')}" for key, n in shared))


@app.command()
def spectrograms(
    source: Input, out: OutFolder, time_expansion: TimeExpansion = None, workers: Workers = None
) -> None:
    """Precompute spectrograms as PNG images, with a manifest."""
    done = batfm.spectrograms(source, out, time_expansion=time_expansion, workers=workers)
    print(f"Drew {done.recordings} recordings: {done.out}")


@app.command()
def shard(
    source: Input,
    out: OutFolder,
    shard_size: Annotated[str, Option(help="Roughly the size of each tar.")] = "2GB",
    patches: Annotated[int, Option(help="The most patches from each ten seconds.")] = 8,
    noise_patches: Annotated[int, Option(help="The most patches in the noise bank.")] = 10_000,
    seed: Seed = 0,
    time_expansion: TimeExpansion = None,
    like: Annotated[Path | None, Option(help="Shards whose grid or image range to use.")] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace the shards that are in the folder.")
    ] = False,
    workers: Workers = None,
) -> None:
    """Pack patches into WebDataset shards. Run it again to resume."""
    done = batfm.shard(
        source,
        out,
        shard_size=shard_size,
        patches=patches,
        noise_patches=noise_patches,
        seed=seed,
        time_expansion=time_expansion,
        like=like,
        overwrite=overwrite,
        workers=workers,
    )
    print(done)


@app.command()
def verify(shards: ShardFolder, workers: Workers = None) -> None:
    """Check every byte of the shards against their index."""
    print(f"Intact: {batfm.verify(shards, workers=workers)}")


@app.command()
def views(
    shards: ShardFolder,
    out: OutFile,
    overrides: Overrides = None,
    config: Annotated[str, Option(help="The config file or preset to follow.")] = "laptop",
    count: Annotated[int, Option(help="Pairs on the sheet.")] = 10,
) -> None:
    """Draw a PNG sheet of patches beside the view pairs that training would see."""
    print(f"Open {batfm.views(shards, out, *overrides or [], config=config, count=count)}")


@app.command()
def train(
    config: Annotated[str, Argument(help="A YAML file, or a preset such as laptop or nabat.")],
    overrides: Overrides = None,
) -> None:
    """Train an encoder with MoCo. Run it again to resume."""
    print(f"Open {batfm.train(config, *overrides or []).report}")


@app.command()
def probe(
    model: Model,
    manifest: ManifestFile,
    out: OutFolder,
    target: Annotated[str, Option(help="The manifest key to predict.")] = "label",
    group_by: GroupBy = None,
    folds: Annotated[int, Option(help="How many of the five 80/20 splits to pool.")] = 5,
    time_expansion: TimeExpansion = None,
    accelerator: Accelerator = "auto",
    precision: Precision = "auto",
) -> None:
    """Score an encoder with a linear probe on groups that the probe has not seen."""
    result = batfm.probe(
        model,
        manifest,
        out,
        target=target,
        group_by=group_by,
        folds=folds,
        time_expansion=time_expansion,
        accelerator=accelerator,
        precision=precision,
    )
    print(
        "Balanced accuracy {balanced_accuracy:.3f} (chance {chance:.3f}), accuracy {accuracy:.3f}, "
        "on {tested} recordings".format(**result)
    )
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


@app.command()
def report(runs: Annotated[list[Path], Argument(help="Run folders.")], out: OutFile) -> None:
    """Write one HTML page with the curves, health and probes of one or more runs."""
    print(f"Open {batfm.report(runs, out)}")


def main() -> None:
    try:
        app()
    except BatfmError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        sys.exit(f"Error: {cause}")

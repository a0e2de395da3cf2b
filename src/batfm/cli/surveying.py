"""Commands that find buzzes and call events."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import batfm
from batfm.cli.options import (
    Accelerator,
    Input,
    Model,
    OutFile,
    OutFolder,
    Seed,
    TimeExpansion,
    Workers,
)
from batfm.cli.table import print_table

app = Typer()
Threshold = Annotated[float, Option(help="The lowest probability that counts.")]
Scorer = Annotated[Path | None, Option(help="A scorer that `fit-buzzes` wrote.")]
Annotations = Annotated[
    Path | None, Option(help="A Raven, Audacity or CSV file of events, or a folder of them.")
]
Complete = Annotated[
    bool, Option("--complete", help="Take recordings without annotations to hold no events.")
]


@app.command()
def buzzes(
    source: Input,
    out: OutFile,
    threshold: Threshold = 0.5,
    scorer: Scorer = None,
    pictures: Annotated[bool, Option("--pictures", help="Draw each buzz.")] = False,
    time_expansion: TimeExpansion = None,
    workers: Workers = None,
) -> None:
    """Find feeding buzzes, and count passes and buzzes by file and by night."""
    done = batfm.buzzes(
        source,
        out,
        threshold=threshold,
        scorer=scorer,
        pictures=pictures,
        time_expansion=time_expansion,
        workers=workers,
    )
    print(f"{done.buzzes} buzzes in {done.passes} passes, {done.recordings} recordings: {done.out}")


@app.command()
def score_buzzes(
    source: Input,
    out: OutFolder,
    labels: Annotations = None,
    complete: Complete = False,
    threshold: Threshold = 0.5,
    scorer: Scorer = None,
    time_expansion: TimeExpansion = None,
) -> None:
    """Measure the buzz finder, file by file, against your labels."""
    result = batfm.score_buzzes(
        source,
        out,
        labels=labels,
        complete=complete,
        threshold=threshold,
        scorer=scorer,
        time_expansion=time_expansion,
    )
    keys = ("files", "buzz_files", "sensitivity", "specificity", "accuracy")
    rows = [("all", result), *result["by_frequency_group"].items(), *result["by_recorder"].items()]
    print_table(("", *keys), [(name, *map(rates.get, keys)) for name, rates in rows])
    print(f"The ROC curve and the intervals are in {out}")


@app.command()
def fit_buzzes(
    source: Input,
    out: OutFile,
    labels: Annotations = None,
    complete: Complete = False,
    model: Annotated[str | None, Option(help="An encoder whose embeddings to use too.")] = None,
    time_expansion: TimeExpansion = None,
) -> None:
    """Fit the buzz finder's scorer to your labels."""
    path = batfm.fit_buzzes(
        source, out, labels=labels, complete=complete, model=model, time_expansion=time_expansion
    )
    print(f"Use it with --scorer {path}")


@app.command()
def finetune(
    model: Model,
    source: Input,
    out: OutFolder,
    labels: Annotations = None,
    complete: Complete = False,
    target: Annotated[
        str | None, Option(help="Name events by this key of their recording, such as label.")
    ] = None,
    steps: Annotated[int, Option(help="Training steps.")] = 400,
    curve: Annotated[
        bool, Option("--curve", help="Also train on fewer labels, and from scratch.")
    ] = False,
    seed: Seed = 0,
    time_expansion: TimeExpansion = None,
    accelerator: Accelerator = "auto",
) -> None:
    """Fine-tune an encoder on onsets and offsets, into a detector of events."""
    result = batfm.finetune(
        model,
        source,
        out,
        labels=labels,
        complete=complete,
        target=target,
        steps=steps,
        curve=curve,
        seed=seed,
        time_expansion=time_expansion,
        accelerator=accelerator,
    )
    keys = ("events", "precision", "recall", "average_precision")
    rows = [*result["per_class"].items(), ("mean", result)]
    print_table(("", *keys), [(name, *map(scores.get, keys)) for name, scores in rows])
    if points := result.get("curve"):
        print_table(points[0], [point.values() for point in points])
    print(f"Scored on {result['tested_on']} held-out recordings. The detector is {out}")


@app.command()
def detect(
    detector: Annotated[Path, Argument(help="The folder that `batfm finetune` wrote.")],
    source: Input,
    out: OutFile,
    threshold: Threshold = 0.5,
    time_expansion: TimeExpansion = None,
    accelerator: Accelerator = "auto",
    workers: Workers = None,
) -> None:
    """Write each event's onset, offset, class and probability."""
    done = batfm.detect(
        detector,
        source,
        out,
        threshold=threshold,
        time_expansion=time_expansion,
        accelerator=accelerator,
        workers=workers,
    )
    print(f"{done.events} events in {done.recordings} recordings: {done.out}")

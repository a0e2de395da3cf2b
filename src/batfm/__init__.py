"""Turn unlabelled bat recordings into a foundation model.

Each name loads on first use, so that `import batfm` does not import torch.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "BatfmError": "errors",
    "Encoder": "models.encoder",
    "Grid": "spectrogram.grid",
    "Policy": "augment.policy",
    "Run": "formats.run",
    "SpectrogramDualView": "augment.dual_view",
    "activity": "results.activity",
    "buzzes": "survey.buzzes",
    "catalog": "corpus.catalog",
    "darwin_core": "results.darwin_core",
    "demo": "quickstart",
    "detect": "survey.detect",
    "diagnose": "evaluate.diagnosis",
    "doctor": "pretrain.doctor",
    "egci": "explorer.egci",
    "embed": "evaluate.embed",
    "explore": "explorer.explore",
    "export": "models.export",
    "finetune": "survey.finetune",
    "fit": "classify.fit",
    "fit_buzzes": "survey.buzz_labels",
    "load": "models.loading",
    "match": "survey.match",
    "nabat": "results.nabat",
    "predict": "classify.predict",
    "probe": "evaluate.probe",
    "report": "evaluate.report",
    "sample": "corpus.sample",
    "score_buzzes": "survey.buzz_labels",
    "serve": "web.server",
    "shard": "shards.build",
    "simulate": "audio.simulator.survey",
    "spectrograms": "corpus.spectrograms",
    "split": "corpus.split",
    "stage": "corpus.stage",
    "status": "cluster.status",
    "submit": "cluster.submit",
    "sweep": "cluster.sweep",
    "train": "pretrain.train",
    "verify": "shards.verify",
    "vetted_labels": "web.store",
    "views": "pretrain.views",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'batfm' has no attribute {name!r}")
    return getattr(import_module(f"batfm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

"""`simulate`: a survey of several sites and nights, as WAV files and a labelled manifest."""

import struct
from dataclasses import asdict
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from batfm.errors import BatfmError
from batfm.manifests.manifest import Entry, write_manifest
from batfm.manifests.outcome import Outcome
from batfm.parallel import map_recordings
from batfm.progress import track
from batfm.simulator.calls import bat_pass
from batfm.simulator.render import Event, render_background, render_bat
from batfm.simulator.species import SPECIES
from batfm.simulator.world import draw_recorder, draw_site
from batfm.storage.atomic import PathLike, atomic_write, local
from batfm.storage.outputs import Outputs
from batfm.taxa.codes import NOISE

_NOISE_SHARE = 0.08
_NIGHTS = 4
_FIRST_DUSK = datetime(2024, 6, 10, 21)


def simulate(
    out: PathLike,
    count: int = 200,
    seed: int = 0,
    *,
    duration_s: float = 2.0,
    sites: int = 12,
    recorders: int = 6,
    workers: int | None = None,
) -> Outcome:
    """Write simulated recordings, and a manifest with their species and true events.

    Args:
        out: The folder to write.
        count: Recordings.
        seed: Each has its own sites and recorders. The species never change.
        duration_s: Of each recording, from 0.5 to 60.
        sites: Each is surveyed for four nights.
        recorders: They are shared among the sites.
        workers: Threads. By default one a core.
    """
    if min(count, sites, recorders) < 1 or seed < 0 or not 0.5 <= duration_s <= 60:
        raise BatfmError("simulate needs positive counts, a seed of 0 or more, and 0.5 to 60 s")
    folder = local(out).absolute()
    names = (f"recordings/sim-{seed}-{number:06d}.wav" for number in range(count))
    manifest_path, *paths = (folder / name for name in ("manifest.jsonl", *names))
    outputs = Outputs.of_folder("simulate", folder).claim(manifest_path, *paths)

    def write(number: int) -> Entry:
        samples, fields = _recording(seed, number, duration_s, sites, recorders)
        with atomic_write(outputs.stage(paths[number]), durable=False) as file:
            fields["size_bytes"] = file.write(_wav(samples, fields))
        return Entry(str(paths[number]), fields)

    with outputs.writing(), write_manifest(manifest_path, outputs.stage(manifest_path)) as manifest:
        for _, entry in track(map_recordings(write, range(count), workers), "Simulating", count):
            assert isinstance(entry, Entry)
            manifest.write(entry)
    return Outcome(Path(out) / "manifest.jsonl", count)


def _recording(
    seed: int, number: int, duration_s: float, sites: int, recorders: int
) -> tuple[np.ndarray, dict[str, Any]]:
    rng = np.random.default_rng([seed, 0, number])
    site_number, night = number % sites, int(rng.integers(_NIGHTS))
    site = draw_site(seed, site_number)
    recorder = draw_recorder(seed, (site_number + night // 2) % recorders)  # swapped mid-survey
    frames = round(duration_s * recorder.rate_hz)
    is_bat = rng.random() >= _NOISE_SHARE
    has_insects = rng.random() < (site.insect_share if is_bat else 0.7)
    samples = render_background(frames, site, recorder, has_insects, rng)

    species = SPECIES[rng.choice(len(SPECIES), p=site.abundance)]
    events: list[Event] = []
    while is_bat and len(events) < 2:  # a recorder would not have kept a fainter pass
        clutter = float(np.clip(site.clutter + rng.normal(0, 0.25), 0, 1))
        pulses = bat_pass(species, duration_s, clutter, rng)
        bat, events = render_bat(pulses, frames, site, recorder, rng)
    if is_bat:
        samples += bat

    time = _FIRST_DUSK + timedelta(days=night, seconds=int(rng.integers(8 * 3600)))
    return samples, {
        "label": species.code if is_bat else NOISE,
        "call_type": species.call_type if is_bat else NOISE,
        "site": site.name,
        "device": recorder.serial,
        "group": f"{site.name} {_FIRST_DUSK.date() + timedelta(days=night)}",
        "time": time.isoformat(),
        "lat": site.lat,
        "lon": site.lon,
        "duration_s": frames / recorder.rate_hz,
        "sample_rate_hz": recorder.rate_hz,
        "insects": bool(has_insects),
        "turbine": site.has_turbine,
        "events": [_rounded(event) for event in events],
    }


def _rounded(event: Event) -> dict[str, Any]:
    return {
        key: value if key == "label" else round(float(value), 5 if key.endswith("_s") else None)
        for key, value in asdict(event).items()
    }


def _wav(samples: np.ndarray, fields: dict[str, Any]) -> bytes:
    """16-bit mono with a GUANO chunk, as a field recorder writes it."""
    rate = fields["sample_rate_hz"]
    guano = (
        f"GUANO|Version: 1.0\nSerial: {fields['device']}\nTimestamp: {fields['time']}\n"
        f"Loc Position: {fields['lat']} {fields['lon']}\nNABat|Site Name: {fields['site']}\n"
        f"Samplerate: {rate}\nSpecies Manual ID: {fields['label']}\nNote: Simulated by batfm\n"
    ).encode()
    chunks = {
        b"fmt ": struct.pack("<HHIIHH", 1, 1, rate, 2 * rate, 2, 16),
        b"data": np.rint(np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes(),
        b"guan": guano + b"\n" * (len(guano) % 2),
    }
    body = b"".join(name + struct.pack("<I", len(data)) + data for name, data in chunks.items())
    return b"RIFF" + struct.pack("<I", 4 + len(body)) + b"WAVE" + body

"""Load each recording in a manifest and make its spectrogram with batdetect2.

Run it with a Python that has batdetect2, whose licence is non-commercial and which batfm does not
depend on. Arguments: the manifest, and the number of processes. Prints the seconds taken, without
imports or the first call's warm-up.
"""

import json
import multiprocessing
import sys
import time
from pathlib import Path

import torch
from batdetect2 import api


def spectrogram(job: tuple[str, float]) -> None:
    path, time_expansion = job
    api.generate_spectrogram(api.load_audio(path, time_exp_fact=time_expansion), device="cpu")


if __name__ == "__main__":
    manifest, processes = Path(sys.argv[1]), int(sys.argv[2])
    lines = map(json.loads, manifest.read_text().splitlines())
    jobs = [(str(manifest.parent / x["path"]), x.get("time_expansion", 1)) for x in lines]
    torch.set_num_threads(1)
    spectrogram(jobs[0])
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        started = time.perf_counter()
        pool.map(spectrogram, jobs, chunksize=1)
        print(time.perf_counter() - started)

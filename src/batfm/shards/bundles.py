"""The inputs as recordings. The pulse images of one lie together in a shard, under one number."""

import os

import numpy as np

from batfm.echolocation.patches import short_hash
from batfm.manifests.inputs import Inputs, is_image
from batfm.manifests.manifest import Entry
from batfm.manifests.pulses import image_recording
from batfm.progress import track
from batfm.spectrogram.dots import ranges

_MOST_IMAGES = 128  # in a bundle, whose patches must fit in memory


class Bundles:
    """A bundle is a recording, or part of one that has very many images.

    Inputs are named by position, and a recording by the position of its first input.
    """

    def __init__(self, recordings: np.ndarray) -> None:
        self.recording_of = recordings
        self._members = np.argsort(recordings, kind="stable")
        ordered = recordings[self._members]
        rank = np.arange(len(ordered)) - np.searchsorted(ordered, ordered)  # within its recording
        self._starts = np.append(np.flatnonzero(rank % _MOST_IMAGES == 0), len(ordered))
        self.recordings = int(np.count_nonzero(rank == 0))

    @classmethod
    def of_files(cls, inputs: Inputs) -> "Bundles":
        return cls(np.arange(len(inputs)))

    @classmethod
    def of_images(cls, inputs: Inputs, are_narrow: bool) -> "Bundles":
        def key(position: int, entry: Entry) -> int:
            recording = is_image(entry.path) and image_recording(entry, are_narrow)
            return short_hash(os.fsencode(recording)) if recording else position

        entries = enumerate(track(inputs, "Grouping", len(inputs)))
        keys = np.fromiter((key(*item) for item in entries), np.uint64, len(inputs))
        _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
        return cls(firsts[inverse])

    def __len__(self) -> int:
        return len(self._starts) - 1

    def sizes(self, bundles: np.ndarray) -> np.ndarray:
        return self._starts[bundles + 1] - self._starts[bundles]

    def members(self, bundles: np.ndarray) -> np.ndarray:
        """The positions of their inputs, bundle after bundle."""
        return self._members[ranges(self._starts[bundles], self.sizes(bundles))]

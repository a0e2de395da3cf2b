"""Apply a draw to one image at a time with imgaug. All chance is in the draw, so forked workers
cannot share a random state."""

import numpy as np

from batfm.augment.policy import Draw, blur_kernel
from batfm.errors import needing_extra

with needing_extra("imgaug", "augment.backend=imgaug"):
    import cv2
    from imgaug import augmenters as iaa

cv2.setNumThreads(0)  # its thread pool does not survive a fork


def apply(
    patches: np.ndarray, draw: Draw, backgrounds: np.ndarray, floors: np.ndarray
) -> np.ndarray:
    """(N, SIZE, columns) uint8 → the same."""
    views = np.empty_like(patches)
    for n, side in enumerate(blur_kernel(draw.blur_sigma)):
        shift = {"x": int(draw.shift_columns[n]), "y": int(draw.shift_rows[n])}
        scale = {"x": float(draw.stretch[n]), "y": float(draw.stretch_rows[n])}
        x = iaa.Affine(scale=scale, translate_px=shift, order=0)(image=patches[n])
        if draw.echo_drop[n] < 255:
            delayed = iaa.TranslateX(px=int(draw.echo_columns[n]), order=0)(image=x)
            x = np.maximum(x, iaa.add_scalar(delayed, -int(draw.echo_drop[n])))
        under = np.minimum(x, int(floors[n]))
        x = iaa.add_scalar(x - under, -int(draw.fade[n]))
        x = iaa.adjust_contrast_gamma(x, draw.gamma[n]) * draw.row_gain[n, :, None].astype("f4")
        x = np.minimum(np.maximum(x + under, backgrounds[n] * np.float32(draw.noise_gain[n])), 255)
        if side:
            taps = np.array([side, 1 - 2 * side, side])
            x = iaa.Convolve(np.outer(taps, taps))(image=x)
        x = np.rint(x).astype(np.uint8)
        if draw.noise_sd[n]:
            noise = iaa.AdditiveGaussianNoise(scale=draw.noise_sd[n], seed=int(draw.noise_seed[n]))
            x = noise(image=x)
        views[n] = x * np.outer(draw.keep_rows[n], draw.keep_columns[n])
    return views

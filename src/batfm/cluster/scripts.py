"""`slurm-scripts`: copies of the sbatch scripts that come with batfm."""

from pathlib import Path

from batfm.storage.atomic import PathLike, atomic_write, local
from batfm.storage.outputs import Outputs

_PACKAGE = Path(__file__).parents[1]
_IN_WHEEL = _PACKAGE / "sbatch"
SCRIPTS = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parents[1] / "slurm"


def slurm_scripts(folder: PathLike) -> Path:
    """Write the sbatch scripts and `site.sh` into a folder, and return it.

    A file that you have edited is kept. If batfm's own has changed since, as after an upgrade, it
    is written beside yours as `NAME.new.EXT`.

    Args:
        folder: The folder to write.
    """
    out = local(folder)
    with Outputs.of_folder("slurm-scripts", out).writing() as outputs:
        for script in (SCRIPTS / "site.sh", *sorted(SCRIPTS.glob("*.sbatch"))):
            with atomic_write(outputs.stage(out / script.name)) as file:
                file.write(script.read_bytes())
    return out

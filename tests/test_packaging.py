import tomllib
from pathlib import Path

from packaging.requirements import Requirement

from batfm.cluster import scripts

TOP = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((TOP / "pyproject.toml").read_text())


def test_the_wheel_holds_the_sbatch_scripts_where_batfm_looks():
    included = PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    assert Path(included["slurm"]) == scripts._IN_WHEEL.relative_to(scripts._PACKAGE.parent)


def test_no_timm_without_local_dir_is_allowed():
    """An export's card tells its reader to load it with `local-dir:`, which came in 1.0.16."""
    requirements = map(Requirement, PYPROJECT["project"]["dependencies"])
    (timm,) = (requirement for requirement in requirements if requirement.name == "timm")
    assert "1.0.15" not in timm.specifier

import inspect
import pkgutil
import re

import pytest
import typer

import batfm
from batfm.cli.main import app

FUNCTIONS = [name for name in batfm.__all__ if inspect.isfunction(getattr(batfm, name))]


@pytest.mark.parametrize("name", [*FUNCTIONS, "Encoder.embed", "SpectrogramDualView.__call__"])
def test_a_docstring_names_every_option(name):
    function = pkgutil.resolve_name(f"batfm:{name}")
    documented = re.findall(r"^    (\w+): ", inspect.getdoc(function), re.M)
    assert documented == [x for x in inspect.signature(function).parameters if x != "self"]


def test_no_package_hides_a_public_name():
    assert not {module.name for module in pkgutil.iter_modules(batfm.__path__)} & {*batfm.__all__}


def test_every_command_and_every_name_in_the_manual_is_public(pytestconfig):
    top = pytestconfig.rootpath
    manual = "".join(path.read_text() for path in (top / "README.md", *top.glob("docs/*.md")))
    named = set(re.findall(r"(?<![\w.])batfm\.(?!json|pretrain\.)(\w+)", manual))
    commands = {name.replace("-", "_") for name in typer.main.get_command(app).commands}
    assert len(named) > 10 and len(commands) > 30 and named | commands <= set(batfm.__all__)

"""Templates for HTML and XML, in which users' text stays text."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined

_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def html_templates(package: str) -> Environment:
    """Those in the package's `templates` folder."""
    return Environment(loader=PackageLoader(package), autoescape=True, undefined=StrictUndefined)


def xml_templates(package: str) -> Environment:
    """XML cannot hold most control characters, even escaped, so each becomes U+FFFD."""
    return html_templates(package).overlay(
        finalize=lambda value: _NOT_XML.sub("\ufffd", value) if isinstance(value, str) else value
    )

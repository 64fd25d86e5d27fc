"""docs/directives.md says what the module does."""
import re

import pytest

from rig import Httpd
from rig.system import SOURCE

ENTRIES = {
    name: dict(re.findall(r"^- \*\*(\w+):\*\* (.+)", text, re.M))
    for name, text in re.findall(
        r"^## `?(<?TPool\w*)(.*?)(?=^## )",
        (SOURCE / "docs/directives.md").read_text(), re.M | re.S)}
DEFAULTS = {name: entry["Default"].strip("`")
            for name, entry in ENTRIES.items() if name != "<TPool"}


@pytest.fixture(scope="module")
def httpd():
    with Httpd("<TPool p>\n</TPool>") as running:
        yield running


def dump(httpd, *lines):
    httpd.configure("\n".join(["<TPool p>", *lines, "</TPool>"]))
    result = httpd.check_config("-DDUMP_TPOOLS")
    assert result.returncode == 0, result.stdout
    return dict(re.findall(r"^ +(TPool\w+) (.+)", result.stdout, re.M))


def test_every_directive_has_a_whole_entry(httpd):
    listed = re.findall(r"^(<?TPool\w*) \(",
                        httpd.check_config("-L").stdout, re.M)
    assert set(listed) == set(ENTRIES)
    for name, entry in ENTRIES.items():
        assert {"Description", "Syntax", "Context"} <= set(entry), name
        assert entry["Syntax"].startswith(f"`{name} ")


def test_stating_a_pools_defaults_changes_nothing(httpd):
    real = dump(httpd)
    assert real["TPoolMaxThreads"] == "16"
    assert dump(httpd, *(DEFAULTS[name] for name in real)) == real


@pytest.mark.parametrize("name", DEFAULTS)
def test_directive_is_allowed_only_in_its_contexts(httpd, name):
    for context, text in [
            ("<TPool>", "<TPool p>\n%s\n</TPool>"),
            ("directory", "<Location />\n%s\n</Location>")]:
        httpd.configure(text % DEFAULTS[name])
        result = httpd.check_config()
        assert (result.returncode == 0) == (
            context in ENTRIES[name]["Context"]), result.stdout

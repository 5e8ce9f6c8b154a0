"""A snippet page shows the same whether it was run warm or by a Jupyter kernel."""

import re

import pytest
from bs4 import BeautifulSoup

from miniature import Miniature

PRINTS = [
    "import inspect\ndef f(): pass\nprint(inspect.getsource(f), __name__, '90°')",
    "print('no new line', end='')",
    "import time\nprint('one', end=' ')\ntime.sleep(0.5)\nprint('line')",
    "x = 1",
]
PAGES = {
    "prints": PRINTS,
    "prints_and_shows": [*PRINTS, "x + 41"],
    "draws": [
        "import matplotlib.pyplot as plt\nplt.plot([0, 1])\nplt.show()\nplt.close()"
    ],
    "displays": [
        "from IPython.display import HTML, display\ndisplay(HTML('<i>So</i>'))"
    ],
    "asks": ["import builtins\nprint('kernel:', hasattr(builtins, 'display'))"],
}

pytestmark = pytest.mark.xdist_group("snippets")


def write_page(course, name, snippets):
    cells = "".join(f"\n```{{code-cell}}\n{code}\n```\n" for code in snippets)
    course.write(f"docs/{name}.md", f"---\nfile_format: mystnb\n---\n# Page\n{cells}")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    course = Miniature(tmp_path_factory.mktemp("snippets"))
    course.lesson("one")
    for name, snippets in PAGES.items():
        write_page(course, name, snippets)
    log = course.build()
    return log, {
        name: BeautifulSoup(course.site()[f"{name}.html"], "html.parser").select(
            ".cell"
        )
        for name in PAGES
    }


def test_a_page_that_only_prints_needs_no_kernel_and_looks_the_same(built):
    log, cells = built
    assert "kernel: False" in cells["asks"][0].text
    assert set(re.findall(r"docs/(\w+).md is left", log)) == {
        "prints_and_shows",
        "draws",
    }
    assert "__main__ 90°" in cells["prints"][0].text
    assert cells["prints"] == cells["prints_and_shows"][:-1]


def test_values_figures_and_displays_are_shown(built):
    _, cells = built
    assert "42" in cells["prints_and_shows"][-1].text
    assert cells["draws"][0].img
    assert cells["displays"][0].i.text == "So"


def test_a_warning_or_an_error_fails_the_build(course):
    course.lesson("one")
    write_page(course, "warns", ["import warnings\nwarnings.warn('Mind')"])
    write_page(course, "mutters", ["import os\n_ = os.write(2, b'as C would')"])
    write_page(course, "raises", ["1 / 0"])
    log = course.build(fails=True)
    for name in ["warns", "mutters"]:
        assert re.search(rf"docs/{name}.md:\d+: ERROR: stderr was found", log)
    assert "docs/raises.md: WARNING" in log and "ZeroDivisionError" in log

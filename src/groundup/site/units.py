"""Keeping a number and its unit on one line."""

import re

from docutils import nodes

_BEFORE_UNIT = re.compile(r"(?<=\d)\s(?=(?:[mµ]?s|[cm]?m|kg|K|Hz|MPa|rad|[kMG]B)\b)")


def bind_units(doctree: nodes.document) -> None:
    """Make the space in "0.01 s" a no-break space, in prose but not in code."""
    for paragraph in doctree.findall(nodes.paragraph):
        for place, child in enumerate(paragraph.children):
            if isinstance(child, nodes.Text):
                paragraph[place] = nodes.Text(_BEFORE_UNIT.sub("\u00a0", child))

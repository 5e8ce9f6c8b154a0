from urllib.parse import unquote, urlsplit

from bs4 import BeautifulSoup


def test_every_internal_link_and_anchor_exists(site):
    pages = {
        path: BeautifulSoup(path.read_bytes(), "html.parser")
        for path in site.rglob("*.html")
    }
    anchors = {
        path: {tag["id"] for tag in page(id=True)} for path, page in pages.items()
    }
    broken = []
    for path, page in pages.items():
        for tag in page.select("[href], [src]"):
            link = urlsplit(tag.get("href") or tag.get("src") or "")
            if link.scheme:
                continue
            target = (path.parent / unquote(link.path)).resolve() if link.path else path
            anchor = unquote(link.fragment)
            has_anchor = not anchor or anchor in anchors.get(target, ())
            if not (target.is_file() and target.is_relative_to(site) and has_anchor):
                broken.append((path.name, link.geturl()))
    assert len(pages) > 40
    assert broken == []

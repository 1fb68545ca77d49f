"""Renders Markdown that strangers wrote."""

import nh3
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt

_parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable("table").disable("image")
_TAGS = nh3.ALLOWED_TAGS - {"img", "h1", "h2", "h3"}


def render(text: str) -> SafeString:
    """Strangers' Markdown as HTML that runs nothing, loads nothing and takes over no page's outline."""
    tokens = _parser.parse(text)
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = "h4"
    html = _parser.renderer.render(tokens, _parser.options, {})
    schemes = {"http", "https", "mailto"}
    return mark_safe(nh3.clean(html, tags=_TAGS, url_schemes=schemes, link_rel="noopener noreferrer nofollow"))

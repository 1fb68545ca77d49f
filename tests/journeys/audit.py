"""What every page must pass: axe in light and dark, and no sideways scroll on a phone."""

from importlib.resources import files

_AXE = (files("axe_playwright_python") / "axe.min.js").read_text(encoding="utf-8")
_FINDINGS = """async () => (await axe.run({resultTypes: ["violations"], preload: false})).violations
    .filter(each => ["serious", "critical"].includes(each.impact))
    .flatMap(each => each.nodes.slice(0, 3).map(node => `${each.id}: ${node.html}\\n${node.failureSummary}`))"""
# Django's admin fades between themes, and a colour halfway there is nobody's choice.
_SETTLE = """() => {
    const fading = () => document.getAnimations().filter(each => each instanceof CSSTransition);
    while (fading().length) fading().forEach(each => each.finish());
}"""
_OVERFLOWING = """() => document.documentElement.scrollWidth <= innerWidth ? null
    : [...document.querySelectorAll("body *")].filter(each => each.getBoundingClientRect().right > innerWidth)
        .slice(-3).map(each => each.outerHTML.slice(0, 200))"""


def audit(page):
    """Light at the page's own size, then dark at 390 px. Leaves the page as it found it."""
    page.wait_for_load_state()
    size = page.viewport_size
    page.evaluate(f"() => {{ if (!window.axe) {{ {_AXE}\n}} }}")
    assert page.locator("h1").count() == 1, f"{page.url} needs exactly one h1"
    for scheme, viewport in (("light", size), ("dark", {"width": 390, "height": 844})):
        page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
        page.set_viewport_size(viewport)
        page.evaluate(_SETTLE)
        findings = page.evaluate(_FINDINGS)
        assert not findings, f"{page.url} in {scheme}:\n" + "\n".join(findings)
    overflowing = page.evaluate(_OVERFLOWING)
    assert overflowing is None, f"{page.url} scrolls sideways at 390 px: {overflowing}"
    page.emulate_media(color_scheme="null", reduced_motion="null")
    page.set_viewport_size(size)

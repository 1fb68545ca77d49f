"""The manual's snippets run: manifests are applied, and programs and commands are run against the demo."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from mcp.server import MCPServer

from tests.support.site import ROOT

pytestmark = pytest.mark.once
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language, pages=PAGES):
    return [code for page in pages for code in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


def test_the_snippets_run_against_the_demo(new_site, shop, upstreams, tmp_path):
    site = new_site().start("demo")
    site.env["DRIVETHRU_DATA_DIR"] += f"/demo-{site.port}"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"SITE": site.url, "DRIVETHRU_KEY": site.client("acme/buyer@acme.example").key, "PATH": path}

    def output(*command):
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout

    programs = [tmp_path / f"snippet{number}.py" for number in range(len(blocks("python")))]
    for program, code in zip(programs, blocks("python"), strict=True):
        program.write_text(code)
        assert ("5 hard hats cost USD 90.00" in output(sys.executable, program)) == ("print(" in code), code
    (config := tmp_path / "mypy.ini").write_text(
        f"[mypy]\nstrict = True\nmypy_path = {ROOT}\nfollow_imports = silent\n"
    )
    output("mypy", "--config-file", config, "--cache-dir", tmp_path / "cache", *programs)
    for code in blocks("sh", PAGES[1:]):
        assert "5 hard hats cost USD 90.00" in output("bash", "-ec", code), code
    manifests = [code for code in blocks("yaml") if code.startswith("organizations:")]
    for code in manifests:
        (manifest := tmp_path / "manifest.yaml").write_text(code)
        for command in ("validate", "apply"):
            ran = site.run(command, manifest, env={"AGENT_URL": shop.url, "MCP_URL": upstreams.mcp(MCPServer("stock"))})
            assert ran.code == 0, ran.err
    assert manifests and programs


def test_every_link_leads_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^):]+)\)", page.read_text())]
    for page, link in links:
        name, _, anchor = link.partition("#")
        headings = re.findall(r"^#+ (.*)", (page.parent / name).read_text(errors="replace"), re.MULTILINE)
        assert anchor in ["", *(each.lower().replace(" ", "-") for each in headings)], link
    assert links

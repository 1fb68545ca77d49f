"""The product as people get it."""

import shutil
import subprocess
import sys

import httpx
import pytest

from tests.support import services
from tests.support.site import ROOT

pytestmark = [pytest.mark.once, pytest.mark.slow]


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True, **options).stdout


def check_demo(program, folder):
    port = services.free_port()
    env = {"DRIVETHRU_DATA_DIR": str(folder / "data"), "PATH": "/usr/bin:/bin"}
    with subprocess.Popen(
        [program, "demo", "--port", str(port)], cwd=folder, env=env, stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            link = next(line for line in demo.stdout if "Buyer at Acme" in line).split()[-1]
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", follow_redirects=True, timeout=30) as browser:
                assert "Order desk" in browser.get(link).text
                assert browser.get("/static/web/site.css").status_code == browser.get("/inbox/").status_code == 200
        finally:
            demo.terminate()


def test_the_wheel_and_a_git_install_run_the_demo_outside_the_checkout(tmp_path):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "empty")
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "empty/bin/python"]
    run(*pip, "install", "--no-compile", "-c", ROOT / "constraints.txt", *tmp_path.glob("*.whl"))
    check_demo(tmp_path / "empty/bin/drivethru", tmp_path)

    services.need(shutil.which("git") and (ROOT / ".git").exists(), "Installing from a git URL needs git, and a clone.")
    run(*pip, "uninstall", "--yes", "drivethru")
    run(*pip, "install", "--no-compile", "--no-deps", f"git+{ROOT.as_uri()}")
    check_demo(tmp_path / "empty/bin/drivethru", tmp_path)


def test_a_tiny_run_of_the_benchmark_works():
    report = run(sys.executable, "-m", "benchmarks.run", "--tiny", cwd=ROOT)
    assert "| Drive-Thru |" in report
    assert "5 calls at once of 1 s each | all done" in report
    assert "20 to 200 calls" in report

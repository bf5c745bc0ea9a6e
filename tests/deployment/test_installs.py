"""Installs as a stranger makes them: outside the checkout, into an environment that is never activated."""

import shutil
import subprocess
import sys

import pandas as pd
import pytest

from tests.deployment.processes import ROOT, succeed

pytestmark = pytest.mark.slow


def test_a_wheel_and_a_git_url(inputs, reference, environment, tmp_path):
    source, programs, work = tmp_path / "source", tmp_path / "environment" / "bin", tmp_path / "work"
    for name in ("simspark", "conf"):
        shutil.copytree(
            ROOT / name, source / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    work.mkdir()
    del environment["PYSPARK_DRIVER_PYTHON"]
    environment.pop("PYTHONPATH", None)
    environment["PATH"] = ":".join(
        part for part in environment["PATH"].split(":") if not part.startswith(str(ROOT))
    )

    def run(*command):
        return succeed(command, tmp_path / "log", env=environment, cwd=work)

    def refusal(*arguments):
        command = [programs / "simspark", *arguments]
        result = subprocess.run(command, env=environment, cwd=work, capture_output=True, text=True)
        assert result.returncode == 2, result.stderr
        (line,) = (line for line in result.stderr.splitlines() if not line.startswith("Running "))
        return line

    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        run(*git, *step)
    run(sys.executable, "-m", "venv", programs.parent)
    install = [programs / "pip", "install", "--no-compile", "--constraint", ROOT / "requirements.lock"]

    run(programs / "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
    (wheel,) = tmp_path.glob("simspark-*.whl")
    run(*install, wheel)
    assert "pip install" in refusal("demo")
    assert "pip install" in refusal("embed", inputs / "houses", "embedded", "--id", "house")
    run(*install, f"{wheel}[demo]")
    assert "Godfather: Part II" in run(programs / "simspark", "demo")

    run(programs / "pip", "uninstall", "--yes", "simspark")
    run(*install, f"git+{source.as_uri()}")
    shutil.rmtree(work / "lake")
    assert "Godfather: Part II" in run(programs / "simspark", "demo")
    assert "torch" not in run(programs / "pip", "list")
    flags = ["--id", "movie", "--over", "user", "--value", "rating", "--measure", "cosine", "-k", "5"]
    said = run(programs / "simspark", "neighbors", inputs / "ratings", "similar", *flags)
    assert "WARN" not in said
    found, expected = (
        pd.read_parquet(folder).sort_values(["id", "rank"], ignore_index=True)
        for folder in (work / "similar", reference / "cosine")
    )
    pd.testing.assert_frame_equal(found, expected, check_exact=True)
    shutil.rmtree(programs.parent)

"""Runs the manual's examples, page by page, in a folder where `simspark demo` has run.

A block fenced as `sh` runs if its first command is `simspark`; a `python` block runs with `spark` at hand;
a `toml` block with jobs is checked. What must not run is fenced as `bash` or `text`.
"""

import re
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from click.testing import CliRunner

from simspark.cli.main import simspark
from simspark.jobs.job_file import read_job_file

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.M | re.S)


def commands(block):
    words = (shlex.split(line, comments=True) for line in block.replace("\\\n", " ").splitlines())
    return [command for command in words if command]


def run(arguments):
    result = CliRunner().invoke(simspark, arguments, catch_exceptions=False)
    assert result.exit_code == 0, f"simspark {shlex.join(arguments)}\n{result.stderr}"
    return result.stdout


@pytest.fixture(scope="module")
def demo(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "conf", folder / "conf")
    with chdir(folder):
        return folder, run(["demo"])


def test_the_demo_shows_films_by_title_and_odd_houses(demo):
    folder, printed = demo
    for expected in ("Godfather: Part II", "Empire Strikes Back", "expected about", str(folder / "lake")):
        assert expected in printed


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, demo, spark, monkeypatch):
    monkeypatch.chdir(demo[0])
    # The JVM's own working directory cannot follow.
    hadoop = spark._jvm.org.apache.hadoop.fs
    disk = hadoop.FileSystem.getLocal(spark._jsc.hadoopConfiguration())
    before, namespace = disk.getWorkingDirectory(), {"spark": spark}
    disk.setWorkingDirectory(hadoop.Path(str(demo[0])))
    try:
        for language, block in blocks(page):
            if language == "python":
                exec(compile(block, page.name, "exec"), namespace)
            elif language == "toml" and "[[job]]" in block:
                Path("example.toml").write_text(block, encoding="utf-8")
                read_job_file("example.toml")
            elif language == "sh" and commands(block)[0][0] == "simspark":
                for program, *arguments in commands(block):
                    assert program == "simspark", f"{page.name} mixes {program} into a block that is run"
                    if arguments != ["demo"]:
                        run(arguments)
    finally:
        disk.setWorkingDirectory(before)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", text):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"

"""Swapping outputs in on a local disk, with real kills and real races. No Spark."""

import itertools
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from simspark.errors import InputError, LostRaceError
from simspark.lake import locations
from simspark.lake.locations import LocalLocation
from simspark.lake.publishing import check_apart, staging
from tests.lake.dummy_output import fill, publish

# Publishes "new", and is killed before its Nth step on the filesystem.
KILLED_RUN = """
import os, signal, sys
from simspark.lake import locations
from simspark.lake.locations import LocalLocation
from tests.lake.dummy_output import publish

output, steps, atomic = sys.argv[1], int(sys.argv[2]), sys.argv[3] == "True"
if not atomic:
    LocalLocation.exchange = lambda self, other: False

def mortal(method):
    def step(*arguments):
        global steps
        if (steps := steps - 1) < 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return method(*arguments)
    return step

for name in ("write_bytes", "rename", "exchange", "remove"):
    setattr(LocalLocation, name, mortal(getattr(LocalLocation, name)))
publish(output, "new")
"""


def names_in(folder):
    return sorted(child.name for child in Path(folder).iterdir())


def label_of(output):
    """Of a whole output; fails for one that is partial or mixed."""
    manifest, first, second = names_in(output)
    label = first.split("-")[1]
    assert (manifest, second) == ("_manifest.json", f"part-{label}-1")
    return label


def test_a_failed_write_leaves_the_last_output_and_no_debris(tmp_path):
    publish(tmp_path / "out", "old")
    with pytest.raises(OSError, match="disk full"), staging(LocalLocation(tmp_path / "out")) as stage:
        fill(stage, "new")
        raise OSError("disk full")
    assert (names_in(tmp_path), label_of(tmp_path / "out")) == (["out"], "old")


@pytest.mark.parametrize("atomic", [True, False])
def test_a_kill_at_any_step_leaves_a_whole_output(tmp_path, atomic, pytestconfig):
    output, seen = tmp_path / "out", set()
    for steps in itertools.count():
        publish(output, "old")
        command = [sys.executable, "-c", KILLED_RUN, output, str(steps), str(atomic)]
        status = subprocess.run(command, cwd=pytestconfig.rootpath).returncode
        if status == 0:
            break
        assert status == -signal.SIGKILL
        seen.add(label_of(output) if output.exists() else "gap")
        with staging(LocalLocation(output)):
            assert label_of(output) in ("old", "new")
        assert names_in(tmp_path) == ["out"]
    assert seen == ({"old", "new"} if atomic and sys.platform == "linux" else {"old", "gap", "new"})


def test_two_runs_at_once_each_publish_whole(tmp_path):
    output = LocalLocation(tmp_path / "out")
    with staging(output) as first, staging(output) as second:
        fill(first, "first")
        fill(second, "second")
        second.swap_in()
        assert label_of(output.path) == "second"
        first.swap_in()
    assert (names_in(tmp_path), label_of(output.path)) == (["out"], "first")


def test_without_locks_the_later_run_takes_over(tmp_path, monkeypatch):
    monkeypatch.setattr(LocalLocation, "is_claimed", lambda self: False)
    with pytest.raises(LostRaceError, match="took over"), staging(LocalLocation(tmp_path / "out")) as first:
        (first.new / "part-first-0").write_bytes(b"rows")
        publish(tmp_path / "out", "second")
        fill(first, "first")
        first.swap_in()
    assert (names_in(tmp_path), label_of(tmp_path / "out")) == (["out"], "second")


def test_a_run_that_is_just_starting_is_not_taken_for_dead(tmp_path, monkeypatch):
    lock = locations._try_lock

    def overtaken(file):
        monkeypatch.undo()
        publish(tmp_path / "out", "second")
        return lock(file)

    monkeypatch.setattr(locations, "_try_lock", overtaken)
    publish(tmp_path / "out", "first")
    assert (names_in(tmp_path), label_of(tmp_path / "out")) == (["out"], "first")


def test_racing_processes_never_mix_their_files(tmp_path, pytestconfig):
    racer = (
        "import sys; from simspark.errors import InputError; from contextlib import suppress\n"
        "from tests.lake.dummy_output import publish\n"
        "for _ in range(150):\n"
        "    with suppress(InputError): publish(*sys.argv[1:])"
    )
    command = [sys.executable, "-c", racer, tmp_path / "out"]
    racers = [subprocess.Popen([*command, label], cwd=pytestconfig.rootpath) for label in "abc"]
    assert [process.wait() for process in racers] == [0, 0, 0]
    assert label_of(tmp_path / "out") in "abc"


def test_a_folder_that_simspark_did_not_write_is_never_replaced(tmp_path):
    publish(tmp_path / "ours", "old")
    for folder, name in (
        ("theirs", "part-0"),
        ("foreign", "_manifest.json"),
        ("ours", "notes.txt"),
        ("ours", "_notes.md"),
    ):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / name).write_text("{}")
        with pytest.raises(InputError, match=name):
            publish(tmp_path / folder, "new")
        assert (tmp_path / folder / name).exists()
    with pytest.raises(InputError, match="is a file"):
        publish(tmp_path / "ours" / "notes.txt", "new")


def test_a_mount_point_is_refused_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setattr("os.path.ismount", lambda path: path == tmp_path)
    with pytest.raises(InputError, match="mount point"):
        publish(tmp_path, "new")


def test_an_empty_folder_is_replaced(tmp_path):
    (tmp_path / "out").mkdir()
    publish(tmp_path / "out", "new")
    assert label_of(tmp_path / "out") == "new"


def test_input_and_output_stay_apart():
    ratings = [LocalLocation("/lake/ratings")]
    check_apart(LocalLocation("/lake/ratings_similar"), ratings)
    for output, message in (("/lake", "holds"), ("/lake/ratings", "holds"), ("/lake/ratings/out", "inside")):
        with pytest.raises(InputError, match=message):
            check_apart(LocalLocation(output), ratings)

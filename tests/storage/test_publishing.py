"""Outputs on a local disk: real kills and races, damage, and what is never removed. No Spark."""

import itertools
import multiprocessing
import os
import shutil
import signal
import stat
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from simspark.errors import InputError, LostRaceError
from simspark.storage.fs.locations import LocalLocation
from simspark.storage.outputs import open_output
from simspark.storage.write.ownership import check_apart, held_folder, keep_newest
from simspark.storage.write.renaming import RenamingSink

RELEASED = Path(__file__).parents[1] / "release" / "0.1.0" / "stored"


def commit(sink, label, kind="stats"):
    sink.commit({f"part-{label}-{number}": b"rows" for number in range(2)}, {"kind": kind})


def publish(output, label, kind="stats"):
    with RenamingSink(LocalLocation(output)).stage() as sink:
        commit(sink, label, kind)


def forked(function, *arguments):
    (process := multiprocessing.get_context("fork").Process(target=function, args=arguments)).start()
    return process


def names_in(folder):
    return sorted(child.name for child in Path(folder).iterdir())


def label_of(output):
    """Of a whole output; fails for one that is partial or mixed."""
    manifest, first, second = names_in(output)
    label = first.split("-")[1]
    assert (manifest, second) == ("_manifest.json", f"part-{label}-1")
    return label


def killed_run(output, steps, atomic):
    left = itertools.count(steps, -1)

    def mortal(method):
        return lambda *arguments: method(*arguments) if next(left) else os.kill(os.getpid(), signal.SIGKILL)

    if not atomic:
        LocalLocation.exchange = lambda self, other: False
    for name in ("write_bytes", "rename", "exchange", "remove"):
        setattr(LocalLocation, name, mortal(getattr(LocalLocation, name)))
    publish(output, "new")


@pytest.mark.parametrize("atomic", [True, False])
def test_a_kill_at_any_step_leaves_a_whole_output(tmp_path, atomic):
    output, seen = tmp_path / "out", set()
    for steps in itertools.count():
        publish(output, "old")
        (process := forked(killed_run, output, steps, atomic)).join()
        if process.exitcode == 0:
            break
        assert process.exitcode == -signal.SIGKILL
        label = label_of(open_output(None, output).path)
        seen.add(label if output.exists() else "gap")
        with RenamingSink(LocalLocation(output)).stage():
            assert label_of(output) == label
        assert names_in(tmp_path) == ["out"]
    assert seen == ({"old", "new"} if atomic and sys.platform == "linux" else {"old", "gap", "new"})


def test_racing_processes_never_mix_their_files(tmp_path):
    def race(label):
        for _ in range(100):
            with suppress(LostRaceError):
                publish(tmp_path / "out", label)

    racers = [forked(race, label) for label in "abc"]
    assert [process.join() or process.exitcode for process in racers] == [0, 0, 0]
    assert label_of(open_output(None, tmp_path / "out").path) in "abc"


def test_a_replaced_output_keeps_its_permissions(tmp_path):
    publish(output := tmp_path / "out", "old")
    output.chmod(0o2750)
    with RenamingSink(LocalLocation(output)).stage() as sink:
        assert [stat.S_IMODE(at.stat().st_mode) for at in tmp_path.glob(".out.staging-*/")] == [0o2750]
        commit(sink, "new")
    assert (label_of(output), stat.S_IMODE(output.stat().st_mode)) == ("new", 0o2750)


def cut(file):
    file.write_bytes(file.read_bytes()[:3])


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize(
    ("pattern", "harm", "said"),
    [("part-*", cut, "is cut off"), ("part-*", Path.unlink, "missing"), ("_manifest*", cut, "is damaged")],
)
def test_damage_is_named_and_the_output_can_be_replaced(tmp_path, released, pattern, harm, said):
    output = tmp_path / "out"
    shutil.copytree(RELEASED / "stats", output) if released else publish(output, "old")
    assert open_output(None, output).damage() is None
    harm(file := min(output.rglob(pattern)))
    damage = open_output(None, output).damage()
    assert said in damage and str(file.parent if released and harm is Path.unlink else file) in damage
    publish(output, "new")
    assert label_of(output) == "new"


def test_only_our_own_older_dates_are_removed(tmp_path):
    days = {day: tmp_path / f"day=2025-01-0{day}" for day in range(1, 10)}
    for day, folder in days.items():
        publish(folder, "x", "outliers" if day == 3 else "stats")
    (days[4] / "notes.txt").write_text("mine")
    (days[5] / "_manifest.json").unlink()
    cut(days[8] / "part-x-0")  # so it does not count among the two that are kept
    removed = keep_newest(None, f"{tmp_path}/day={{date}}", 2, spare=str(days[1]))
    assert removed == [str(days[6]), str(days[2])]
    assert [day for day, folder in days.items() if folder.exists()] == [1, 3, 4, 5, 7, 8, 9]


@pytest.mark.parametrize("template", ["{date}", "{date}/lists"])
def test_held_copies_go_with_the_dates_around_them(tmp_path, template):
    days = {day: LocalLocation(tmp_path / template.format(date=f"2025-01-0{day}")) for day in range(1, 7)}
    for day in (2, 5):
        publish(days[day].path, "x")
    for day in (1, 2, 3, 4, 6):
        with RenamingSink(days[day]).stage() as sink:
            sink.hold({}, {"kind": "stats"})
    (held_folder(days[3]) / "notes.txt").write_bytes(b"mine")
    keep_newest(None, f"{tmp_path}/{template}", 1)
    assert [day for day, folder in days.items() if folder.exists()] == [5]
    assert [day for day, folder in days.items() if held_folder(folder).exists()] == [3, 6]


@pytest.mark.parametrize("theirs", ["part-00007-appended.parquet", "_model/notes.txt", "_manifest.json"])
def test_a_date_with_a_file_that_only_looks_like_ours_is_kept(tmp_path, theirs):
    for day in (1, 2):
        publish(tmp_path / f"2025-01-0{day}", "x")
    LocalLocation(tmp_path / "2025-01-01" / theirs).write_bytes(b"mine")
    assert keep_newest(None, f"{tmp_path}/{{date}}", 1) == []


def test_a_date_that_links_to_an_older_one_keeps_that_one(tmp_path):
    publish(tmp_path / "2025-01-01", "x")
    (tmp_path / "2025-01-02").symlink_to("2025-01-01")
    assert keep_newest(None, f"{tmp_path}/{{date}}", 1) == []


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

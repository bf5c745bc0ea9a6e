import json
import signal
import subprocess
import sys

import pandas as pd
import pytest

from simspark.cli.progress import logging_shown
from simspark.cli.running import _report, _status
from simspark.errors import LostRaceError


def test_a_lost_race_is_one_line_and_the_status_to_retry_on(capsys):
    with logging_shown():
        _report(error := LostRaceError("A later run took over."))
    assert _status([error]) == 1
    assert capsys.readouterr().err == "Error: A later run took over.\n"


@pytest.mark.slow
def test_ctrl_c_ends_the_run_though_it_was_to_keep_going(tmp_path):
    pd.DataFrame({"x": range(9)}).to_parquet(tmp_path / "in.parquet")
    stall = "java_method('java.lang.Thread', 'sleep', 600000L + x) is null"
    job = "[[job]]\nkind = 'stats'\ninput = 'in.parquet'\noutput = '{}'\nwhere = {}\n"
    (tmp_path / "jobs.toml").write_text(
        job.format("first", json.dumps(stall)) + job.format("second", "'true'")
    )
    command = [sys.executable, "-m", "simspark", "run", "jobs.toml", "--keep-going"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as run:
        try:
            assert run.stderr.readline().startswith("Job 1 of 2")
            with pytest.raises(subprocess.TimeoutExpired):
                run.wait(10)
            run.send_signal(signal.SIGINT)
            log = run.communicate(timeout=120)[1]
        finally:
            run.kill()
    assert run.returncode == 130 and "Traceback" not in log and len(log.splitlines()) < 10, log
    assert sorted(file.name for file in tmp_path.iterdir()) == ["in.parquet", "jobs.toml"]

# ruff: noqa: F811
"""Notices, as a webhook on loopback receives them."""

import json
import logging
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from click.testing import CliRunner

from simspark.cli.main import simspark
from simspark.jobs.notices import announce
from tests.jobs.copying import run  # noqa: F401

SECRET = "t0ps3cret"


@pytest.fixture
def hook(monkeypatch, caplog):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.notices.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    caplog.set_level(logging.DEBUG, "apprise")
    caplog.set_level(logging.DEBUG, "urllib3")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.notices, server.status = [], 200
        server.url = f"json://127.0.0.1:{server.server_port}/hooks/{SECRET}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
    assert SECRET not in "".join(record.getMessage() for record in caplog.get_records("call"))


def status_of(line):
    result = CliRunner().invoke(simspark, line.split())
    assert SECRET not in result.output
    return result.exit_code


def test_only_held_and_failed_runs_are_announced(run, hook, monkeypatch):
    run(10, "good", notify=hook.url)
    run(3, "small")
    assert status_of(f"stats in.parquet good --notify {hook.url} --max-input-drop 0.5 --date 2024-01-02") == 3
    monkeypatch.setenv("SIMSPARK_NOTIFY", hook.url)
    assert (status_of("stats in.parquet other"), status_of("stats absent other")) == (0, 2)
    held, failed = hook.notices
    assert held["title"] == "simspark: the job stats was held back on 2024-01-02"
    assert "usable rows 10 → 3" in held["message"] and "simspark approve good" in held["message"]
    assert "stats failed" in failed["title"] and "absent" in failed["message"]
    assert not any(SECRET.encode() in file.read_bytes() for file in Path().rglob("*") if file.is_file())

    hook.status = 500
    assert status_of("stats in.parquet good --max-input-drop 0.5") == 3 and len(hook.notices) == 3


def test_a_run_that_fails_before_its_first_job_is_announced(hook, tmp_path):
    assert status_of(f"run {tmp_path}/absent.toml --notify {hook.url}") == 2
    assert status_of(f"stats in out --max-drift=-1 --notify {hook.url}") == 2
    assert ["absent.toml" in each["message"] for each in hook.notices] == [True, False]


def test_users_text_calls_nobody_and_a_notice_that_fails_is_only_a_warning(hook, caplog, monkeypatch):
    announce(hook.url, "held", "<!channel> @everyone [a](b) \x1b[2J")
    assert not any(markup in hook.notices[0]["message"] for markup in ("<!", "@e", "](", "\x1b"))
    announce(f"unknown://{SECRET}", "held", "")
    monkeypatch.setitem(sys.modules, "apprise", None)
    announce(hook.url, "held", "")
    assert "does not know that kind of URL" in caplog.text and "simspark[notify]" in caplog.text

"""`output-1` is a neighbour table as format version 1 wrote it. It must open for good."""

import json
import shutil
from pathlib import Path

import pytest

from simspark.errors import InputError
from simspark.lake.outputs import FORMAT_VERSION, open_output

SAMPLE = Path(__file__).with_name("output-1")


def test_version_1_opens(spark):
    stored = open_output(spark, SAMPLE)
    assert (stored.manifest["kind"], stored.manifest["counts"]["input_rows"]) == ("neighbors", 6)
    best = stored.tables(spark)[""].where("id = '1' and rank = 1").first()
    assert (best.neighbor, best.score) == ("2", pytest.approx(1))


def test_a_newer_version_is_refused(tmp_path):
    shutil.copytree(SAMPLE, tmp_path, dirs_exist_ok=True)
    manifest = {**open_output(None, SAMPLE).manifest, "format_version": FORMAT_VERSION + 1}
    (tmp_path / "_manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="Upgrade simspark"):
        open_output(None, tmp_path)

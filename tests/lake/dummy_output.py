"""Publishing a few empty files, light enough to import in many short processes."""

import json

from simspark.lake.locations import LocalLocation
from simspark.lake.publishing import staging

MANIFEST = json.dumps({"format_version": 1, "written_by": "simspark", "tables": {"": {}}})


def fill(stage, label):
    for name in (f"part-{label}-0", f"part-{label}-1"):
        (stage.new / name).write_bytes(b"rows")
    (stage.new / "_manifest.json").write_bytes(MANIFEST.encode())


def publish(output, label):
    with staging(LocalLocation(output)) as stage:
        fill(stage, label)
        stage.swap_in()

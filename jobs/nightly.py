"""spark-submit jobs/nightly.py FILE [--date YYYY-MM-DD[..YYYY-MM-DD]] [--only NAME] [--keep-going]"""

import sys

from simspark.cli.main import main

main(["run", *sys.argv[1:]])

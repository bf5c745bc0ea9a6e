"""spark-submit jobs/approve.py OUTPUT [--artifacts PATH]"""

import sys

from simspark.cli.main import main

main(["approve", *sys.argv[1:]])

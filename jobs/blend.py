"""spark-submit jobs/blend.py INPUT OUTPUT [the options of `simspark blend`]"""

import sys

from simspark.cli.main import main

main(["blend", *sys.argv[1:]])

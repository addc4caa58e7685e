"""Runs each line of its input as a dbt command, in one process, since dbt takes seconds to start."""

import shlex
import sys

from dbt.cli.main import dbtRunner

if __name__ == "__main__":
    for line in sys.stdin:
        result = dbtRunner().invoke(shlex.split(line)[1:])
        if not result.success:
            sys.exit(f"failed: {line}{result.exception or ''}")

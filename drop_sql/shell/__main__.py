"""Lets `python -m drop_sql.shell` run the `drop-sql` command."""

import sys

from . import main

sys.exit(main())

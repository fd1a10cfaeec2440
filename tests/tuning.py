"""Making a connection's small tables take the routes of large ones."""

from dataclasses import replace

from search.tiny import TINY

from drop_sql.udfs import registration
from drop_sql.udfs.routes.cache import Indexes
from drop_sql.udfs.sources.sizes import ReadSizes

SMALL = ReadSizes(
    large=1,
    tiny=1,
    small=0,
    sparse=0,
    few_members=20,
    many_rows=500,
    streamed=20,
    prefiltered=0,
    search=TINY,
)


def session(con):
    [(number,)] = con.execute("SELECT _drop_session()").fetchall()
    return registration._sessions[number]


def tune(con, sizes=SMALL, **changes):
    session(con).set(replace(sizes, **changes))
    return con


def indexes(con):
    return session(con).state(Indexes)

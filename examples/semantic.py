"""Semantic search with filters, from sentences. It needs: pip install '.[text]'"""

import pyarrow as pa
from sentences import embedded

import drop_sql

CHUNKS = [
    ("bakery", "sourdough", "Feed the starter the night before you bake."),
    ("bakery", "sourdough", "Let the dough rise until it has doubled in size."),
    ("bakery", "sourdough", "The loaf stays flat if the yeast is too cold."),
    ("bakery", "oven", "Heat the oven for an hour, with a tray of water for steam."),
    ("bakery", "refunds", "Bring your receipt, and we will give you your money back."),
    ("garage", "tyres", "A flat tyre can be patched if the hole is small."),
    ("garage", "battery", "In cold weather a weak battery will not start the engine."),
    ("garage", "billing", "We refund any repair that fails within a year."),
    ("garage", "warranty", "Any repair that fails within a year is refunded."),
]
QUESTIONS = [
    ("bakery", "Why is my bread so dense?"),
    ("garage", "My car is dead on winter mornings."),
    ("garage", "Can I get my money back?"),
]


def create(con, name, columns, rows):
    """A table of these rows, with an id and the embedding of the last column."""
    table = pa.table([*zip(*rows)], columns).append_column("id", [range(len(rows))])
    table = table.append_column("embedding", [[*embedded([row[-1] for row in rows])]])
    con.from_arrow(table).create(name)


con = drop_sql.connect()
create(con, "chunks", ["tenant", "doc", "text"], CHUNKS)
create(con, "questions", ["tenant", "text"], QUESTIONS)
con.execute("CALL drop_fit('chunks')")

print("The two best documents of each asker's own tenant, each by its best chunk:")
con.execute("""CREATE TABLE answers AS
    SELECT q.text AS question, c.tenant, c.doc, c.text, round(distance, 2) AS distance
    FROM drop_knn_join('chunks', 'questions', k := 2, metric := 'cosine',
                       same := 'tenant', one_per := 'doc') n
    JOIN questions q ON q.id = n.query_id JOIN chunks c ON c.id = n.id
    ORDER BY q.id, rank""")
con.table("answers").show(max_width=150)

print("Near-duplicates:")
con.sql("""SELECT a.text, b.text AS duplicate
    FROM drop_within_join('chunks', 0.2, metric := 'cosine') n
    JOIN chunks a ON a.id = n.query_id JOIN chunks b ON b.id = n.id""").show(max_width=150)

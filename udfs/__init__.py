"""DuckDB's side of drop-sql: Arrow in and out, sources, stored models, registration."""

"""1-NN classification in SQL: each held-out heartbeat takes the label of its nearest known one."""

import beats

import drop_sql

con = drop_sql.connect()
beats.load(con)
con.execute("""
    CREATE TABLE known AS FROM ecg WHERE id % 5 <> 0;
    CREATE TABLE held_out AS FROM ecg WHERE id % 5 = 0;
    CALL drop_fit('known', 0.98);

    CREATE TABLE guesses AS
    SELECT held_out.id, held_out.label AS truth, known.label AS guess
    FROM drop_knn_join('known', 'held_out', k := 1) AS nearest
    JOIN held_out ON held_out.id = nearest.query_id
    JOIN known ON known.id = nearest.id""")

con.sql("""
    SELECT coalesce(truth::VARCHAR, 'all') AS label, count(*) AS beats,
           round(avg((guess = truth)::INT), 3) AS accuracy
    FROM guesses GROUP BY ROLLUP (truth) ORDER BY truth""").show()

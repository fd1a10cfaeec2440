"""In a long ECG, find the beats most like a chosen one, and the stretches least like any other."""

import beats

import drop_sql

con = drop_sql.connect()
beats.load_recording(con)
# A window is 0.8 seconds, about a beat. Those under 72 ids apart overlap.
con.execute("""
    CREATE TABLE windows AS FROM drop_windows('recording', 'value', 't', 288, step := 4);
    CALL drop_fit('windows', 0.98, normalize := 'z');

    CREATE TABLE similar_beats AS
    SELECT rank, round(start / 360, 1) AS second, round(distance, 2) AS distance
    FROM drop_knn('windows', (SELECT series FROM windows WHERE start = 3600), k := 6, exclude := 72)
    JOIN windows USING (id) ORDER BY rank;

    -- A discord is far from its nearest neighbour. Of those within two beats, keep the farthest.
    CREATE TABLE anomalies AS
    SELECT round(start / 360, 1) AS second, round(distance, 2) AS distance
    FROM (SELECT query_id AS id, distance FROM drop_knn_join('windows', k := 1, exclude := 72)
          QUALIFY distance = max(distance) OVER (
              ORDER BY query_id RANGE BETWEEN 144 PRECEDING AND 144 FOLLOWING))
    JOIN windows USING (id) ORDER BY distance DESC LIMIT 5""")

print("The beat at 10 seconds, and the five most like it:")
con.table("similar_beats").show()
print("The strangest stretches:")
con.table("anomalies").show()

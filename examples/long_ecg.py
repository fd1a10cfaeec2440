"""In a long ECG, find the beats most like a chosen one, and the stretches least like any other."""

import beats

import drop_sql

con = drop_sql.connect()
beats.load_recording(con)
# A window is 0.8 seconds, about a beat.
con.execute("""
    CALL drop_fit('recording', value := 'value', time := 't', length := 288, normalize := 'z');
    SET VARIABLE beat = (
        SELECT list(value ORDER BY t) FROM recording WHERE t BETWEEN 3600 AND 3887);

    CREATE TABLE similar_beats AS
    SELECT rank, round(start / 360, 1) AS second, round(distance, 2) AS distance
    FROM drop_knn('recording', getvariable('beat'), k := 6) ORDER BY rank;

    CREATE TABLE anomalies AS
    SELECT round(start / 360, 1) AS second, round(distance, 2) AS distance
    FROM drop_discords('recording', k := 5) ORDER BY rank""")

print("The beat at 10 seconds, and the five most like it:")
con.table("similar_beats").show()
print("The strangest stretches:")
con.table("anomalies").show()

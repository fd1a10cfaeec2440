"""Map and cluster every row with a fast method, then one cluster with more faithful ones."""

import beats

import drop_sql

con = drop_sql.connect()
beats.load(con)
con.execute("""
    CALL drop_fit('ecg', 0.98);
    CREATE TABLE overview AS FROM drop_embed('ecg', 'pca', clusters := 3)""")

print("The clusters of all rows:")
con.sql("""
    SELECT cluster, count(*) AS beats, histogram(label) AS labels
    FROM overview JOIN ecg USING (id) GROUP BY cluster ORDER BY cluster""").show()

print("Maps of cluster 1 alone:")
con.execute("""
    CREATE TABLE as_it_was AS FROM overview WHERE cluster = 1;
    CREATE TABLE by_pca AS FROM drop_embed('ecg', 'pca', (SELECT list(id) FROM as_it_was));
    CREATE TABLE by_mds AS FROM drop_embed('ecg', 'mds', (SELECT list(id) FROM as_it_was))""")
con.sql("""
    SELECT 'as it was' AS map, * FROM drop_embed_quality('ecg', 'as_it_was') UNION ALL
    SELECT 'by PCA', * FROM drop_embed_quality('ecg', 'by_pca') UNION ALL
    SELECT 'by MDS', * FROM drop_embed_quality('ecg', 'by_mds')""").show()

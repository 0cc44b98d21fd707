"""An Iceberg table whose commits are decided by renames. It needs Iceberg's runtime jar on the class path.

usage: iceberg.py WAREHOUSE create
       iceberg.py WAREHOUSE write WRITER COMMITS
       iceberg.py WAREHOUSE verify WRITERS COMMITS
"""

import sys
from itertools import product

from pyspark.sql import SparkSession
from verdict import expect

TABLE = "lake.shop.sales"

warehouse, step, *numbers = sys.argv[1:]
spark = (
    SparkSession.builder.appName("iceberg")
    .config("spark.sql.catalog.lake", "org.apache.iceberg.spark.SparkCatalog")
    .config("spark.sql.catalog.lake.type", "hadoop")
    .config("spark.sql.catalog.lake.warehouse", warehouse)
    .getOrCreate()
)

if step == "create":
    retries = "'commit.retry.num-retries'='100', 'commit.retry.max-wait-ms'='500'"
    spark.sql(f"CREATE TABLE {TABLE} (writer int, sale int) USING iceberg TBLPROPERTIES ({retries})")
elif step == "write":
    writer, commits = map(int, numbers)
    for sale in range(commits):
        spark.sql(f"INSERT INTO {TABLE} VALUES ({writer}, {sale})")
else:
    writers, commits = map(int, numbers)
    rows = sorted(map(tuple, spark.table(TABLE).collect()))
    expect("each commit's row once", rows, list(product(range(writers), range(commits))))
    expect("a snapshot for each commit", spark.table(f"{TABLE}.snapshots").count(), writers * commits)

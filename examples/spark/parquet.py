"""Partitioned Parquet, written and read. usage: parquet.py DIRECTORY"""

import sys

from pyspark.sql import SparkSession, functions
from verdict import expect

ORDERS = 5_000_000
REGIONS = 10

spark, directory = SparkSession.builder.appName("parquet").getOrCreate(), sys.argv[1]
orders = spark.range(ORDERS, numPartitions=8).selectExpr("id", f"id % {REGIONS} AS region", "md5(string(id)) AS note")
orders.write.partitionBy("region").parquet(directory)

stored = spark.read.parquet(directory)
totals = stored.groupBy("region").agg(functions.count("*"), functions.sum("id")).collect()
ids = [range(region, ORDERS, REGIONS) for region in range(REGIONS)]
expect("each region's count and sum", sorted(map(tuple, totals)), [(own[0], len(own), sum(own)) for own in ids])
expect("one partition's notes", stored.where("region = 3 AND note = md5(string(id))").count(), len(ids[3]))

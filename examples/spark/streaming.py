"""A stream with state, which goes on from its checkpoint when run again. usage: streaming.py DIRECTORY"""

import sys

from pyspark.sql import SparkSession
from verdict import expect

FILES = 16
EVENTS = 10_000

spark = SparkSession.builder.appName("streaming").config("spark.sql.shuffle.partitions", 4).getOrCreate()
source, sink, checkpoint = (f"{sys.argv[1]}/{name}" for name in ("source", "sink", "checkpoint"))
# Each event comes twice, half the stream apart, so only state that outlives a restart can drop the repeat.
spark.range(2 * EVENTS, numPartitions=FILES).selectExpr(f"id % {EVENTS} AS id").write.mode("ignore").parquet(source)

events = spark.readStream.schema("id long").option("maxFilesPerTrigger", 1).parquet(source).dropDuplicates(["id"])
query = events.writeStream.option("checkpointLocation", checkpoint).trigger(availableNow=True).start(sink)
query.awaitTermination()
if query.recentProgress:
    print(f"began at batch {query.recentProgress[0].batchId}")
expect("each event once", sorted(row.id for row in spark.read.parquet(sink).collect()), list(range(EVENTS)))

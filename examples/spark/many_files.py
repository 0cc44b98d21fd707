"""Jobs that each commit many small files. usage: many_files.py DIRECTORY FILES JOBS"""

import sys
import time

from pyspark.sql import SparkSession
from verdict import expect

TASKS = 50

directory, files, jobs = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
spark = SparkSession.builder.appName("many files").getOrCreate()
rows = spark.range(files, numPartitions=TASKS).selectExpr("string(id)")
for job in range(jobs):
    start = time.monotonic()
    rows.write.option("maxRecordsPerFile", 1).text(f"{directory}/{job}")
    print(f"wrote {files} files in {1000 * (time.monotonic() - start):.0f} ms")
expect("every file is there", len(spark.read.text(f"{directory}/*").inputFiles()), files * jobs)

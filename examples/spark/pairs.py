"""Pair RDDs over a text file, with narrow and wide stages. usage: pairs.py DIRECTORY"""

import sys
from collections import Counter
from operator import add

from pyspark import SparkContext
from verdict import expect

VISITS = 2_000_000


def visit(number: int) -> tuple[str, str]:
    return f"page{number * number % 1009}", f"user{number % 97}"


def parse(line: str) -> tuple[str, str]:
    page, user = line.split()
    return page, user


spark, directory = SparkContext(appName="pairs"), sys.argv[1]
spark.range(VISITS, numSlices=8).map(lambda number: " ".join(visit(number))).saveAsTextFile(directory)

expected = Counter(map(visit, range(VISITS)))

visits = spark.textFile(directory).map(parse)
views = visits.mapValues(lambda _: 1).reduceByKey(add)
expect("reduceByKey", views.collectAsMap(), Counter(page for page, _ in expected.elements()))

users = visits.filter(lambda pair: pair[0].endswith("0")).groupByKey().mapValues(lambda names: len(set(names)))
users.saveAsPickleFile(f"{directory}-users")
distinct = Counter(page for page, _ in expected if page.endswith("0"))
expect("groupByKey", spark.pickleFile(f"{directory}-users").collectAsMap(), distinct)

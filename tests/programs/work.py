"""A real workload for the Python interpreter."""

import json
import re


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


for _ in range(12):
    records = [{"name": f"item{i}", "values": list(range(i % 20))} for i in range(10000)]
    text = json.dumps(records)
    sorted(json.loads(text), key=lambda record: record["name"])
    re.findall(r"item\d+", text)
    fibonacci(27)

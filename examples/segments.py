"""Find customer segments, label a newcomer, and refit without renumbering."""

import os

from kentron import Client

TABLE = "examples/customers.csv"

with Client(os.environ.get("KENTRON_URL", "http://127.0.0.1:8000")) as client:
    segments = client.elbow(TABLE)
    for cluster in segments.profile:
        print(f"{cluster.cluster}: {cluster.share:.0%}, {cluster.description}")

    newcomer = [{"age": 45, "income": 90_000, "visits": 4, "basket": None}]
    print("The newcomer joins", client.predict(newcomer, job=segments.job_id).labels[0])

    refit = client.kmeans(TABLE, init=segments.job_id)
    print("Rows that changed segment in the refit:", (refit.labels != segments.labels).sum())

"""The floor: one watch and four reads at a time, with raw JSON and no framework."""

import json
from concurrent.futures import ThreadPoolExecutor

import job
import urllib3

pool = urllib3.PoolManager(ca_certs=job.CA_FILE, headers=job.HEADERS, maxsize=5)
readers = ThreadPoolExecutor(4)
watch = f"{job.SERVER}/api/v1/namespaces/{job.NAMESPACE}/secrets?watch=1&resourceVersion=0"
for line in pool.request("GET", watch, preload_content=False):
    if json.loads(line)["object"]["metadata"]["name"] == job.SECRET:
        answers = list(readers.map(lambda path: pool.request("GET", job.SERVER + path).json(), job.READS))
        pool.request("PATCH", job.SERVER + job.CLUSTER_PATH, body=job.state_patch(answers))

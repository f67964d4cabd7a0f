"""A kopf operator at its leanest: one asynchronous event handler, raw JSON, no Events and no stored progress."""

import asyncio
import ssl
from typing import Any

import aiohttp
import job
import kopf


@kopf.on.startup()
async def connect(settings: kopf.OperatorSettings, memo: kopf.Memo, **_: Any) -> None:
    settings.posting.enabled = False
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=job.CA_FILE))
    memo.session = aiohttp.ClientSession(job.SERVER, connector=connector, headers=job.HEADERS)


@kopf.on.event("v1", "secrets", when=lambda name, **_: name == job.SECRET)
async def secret_changed(memo: kopf.Memo, **_: Any) -> None:
    async def read(path: str) -> Any:
        return await (await memo.session.get(path)).json()

    answers = await asyncio.gather(*map(read, job.READS))
    await (await memo.session.patch(job.CLUSTER_PATH, data=job.state_patch(answers))).read()

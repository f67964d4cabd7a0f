"""Where the API server sends exec and port-forward, as it would to a kubelet."""

import asyncio
from contextlib import closing, contextmanager, suppress
from urllib.parse import parse_qs, urlsplit

from tests.support.http import server_tls
from tests.support.node.container import in_thread
from tests.support.node.port_forward import forward_port
from tests.support.node.references import NotYet
from tests.support.node.spdy_exec import execute


async def _answer(node, reader, writer):
    head = await reader.readuntil(b"\r\n\r\n")
    url = urlsplit(head.split()[1].decode())
    verb, namespace, name, *container = url.path.strip("/").split("/")
    query = parse_qs(url.query, keep_blank_values=True)
    pod = next((pod for pod in node.pods(namespace) if pod.name == name), None)
    if pod and verb == "portForward":
        await forward_port(head, pod.network.address, int(query["port"][0]), reader, writer)
        return
    if pod and verb == "exec" and (process := pod.containers[container[0]].process):
        with suppress(NotYet):
            await execute(process.entering(query["command"]), process.env, query, reader, writer)
            return
    writer.write(b"HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\nno such container is running")


@contextmanager
def serving_streams(node, directory):
    """Yields the port, which is on loopback."""

    async def connected(reader, writer):
        with closing(writer), suppress(OSError, EOFError):
            await _answer(node, reader, writer)

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        loop = runner.get_loop()
        server = runner.run(asyncio.start_server(connected, "127.0.0.1", 0, ssl=server_tls(directory)))
        thread = in_thread(loop.run_forever)
        try:
            yield server.sockets[0].getsockname()[1]
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            server.close()

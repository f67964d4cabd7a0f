"""Port-forward over a WebSocket, which is how the product's commands reach a pod from outside."""

import asyncio
from contextlib import closing

from websockets.frames import Opcode
from websockets.server import ServerProtocol

_DATA, _ERROR = b"\x00", b"\x01"


async def forward_port(head, address, port, reader, writer):
    protocol = ServerProtocol(subprotocols=["v4.channel.k8s.io"])

    def send(message):
        protocol.send_binary(message)
        writer.write(b"".join(protocol.data_to_send()))

    async def from_pod():
        while chunk := await pod_reader.read(65536):
            send(_DATA + chunk)

    async def to_pod():
        while chunk := await reader.read(65536):
            protocol.receive_data(chunk)
            for frame in protocol.events_received():
                if frame.opcode == Opcode.CLOSE:
                    writer.write(b"".join(protocol.data_to_send()))
                    return
                pod_writer.write(frame.data[1:])

    protocol.receive_data(head)
    protocol.send_response(protocol.accept(*protocol.events_received()))
    for channel in (_DATA, _ERROR):
        send(channel + port.to_bytes(2, "little"))
    pod_reader, pod_writer = await asyncio.open_connection(address, port)
    with closing(pod_writer):
        directions = [asyncio.create_task(from_pod()), asyncio.create_task(to_pod())]
        ended, running = await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
        for task in running:
            task.cancel()
        await asyncio.gather(*ended)

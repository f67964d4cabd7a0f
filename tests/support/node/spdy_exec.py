"""Exec over SPDY, with no terminal. The API server translates kubectl's WebSocket into this."""

import asyncio
import json
import signal
import struct
import zlib
from asyncio.subprocess import DEVNULL, PIPE

_UPGRADE = (
    b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n"
    b"X-Stream-Protocol-Version: v4.channel.k8s.io\r\n\r\n"
)
_SYN_STREAM, _SYN_REPLY, _PING = 0x80030001, 0x80030002, 0x80030006
_FIN = 1


class _Frames:
    """A frame's first word is a control type, or else the stream that its data belongs to."""

    def __init__(self, reader, writer):
        self._reader, self._writer, self._headers = reader, writer, zlib.compressobj()

    def send(self, word, payload=b"", flags=0):
        self._writer.write(struct.pack("!II", word, flags << 24 | len(payload)) + payload)

    async def receive(self):
        while True:
            word, rest = struct.unpack("!II", await self._reader.readexactly(8))
            payload = await self._reader.readexactly(rest & 0xFFFFFF)
            if word != _PING:
                return word, rest >> 24, payload
            self.send(_PING, payload)

    async def accept_stream(self):
        while (frame := await self.receive())[0] != _SYN_STREAM:
            pass
        stream = frame[2][:4]
        self.send(_SYN_REPLY, stream + self._headers.compress(bytes(4)) + self._headers.flush(zlib.Z_SYNC_FLUSH))
        return int.from_bytes(stream)


def _status(code):
    # After `kill 1` the container's end can overtake the shell's own, and the operator would abandon its rotation.
    if code in (0, -signal.SIGKILL):
        return {"status": "Success"}
    cause = {"reason": "ExitCode", "message": str(code if code > 0 else 128 - code)}
    return {"status": "Failure", "reason": "NonZeroExitCode", "details": {"causes": [cause]}}


async def _send_output(frames, stream, pipe):
    if stream:
        while chunk := await pipe.read(32768):
            frames.send(stream, chunk)
        frames.send(stream, flags=_FIN)


async def _take_input(frames, stream, pipe):
    """Until the client hangs up."""
    while True:
        word, flags, payload = await frames.receive()
        if word == stream:
            pipe.write(payload)
            if flags & _FIN:
                pipe.close()


async def execute(command, env, query, reader, writer):
    writer.write(_UPGRADE)
    frames = _Frames(reader, writer)
    # The client opens its streams in this order, so their compressed headers need no reading.
    result = await frames.accept_stream()
    streams = [await frames.accept_stream() if name in query else None for name in ("input", "output", "error")]
    stdin, stdout, stderr = (PIPE if stream else DEVNULL for stream in streams)
    child = await asyncio.create_subprocess_exec(*command, env=env, stdin=stdin, stdout=stdout, stderr=stderr)

    async def answer():
        await asyncio.gather(
            _send_output(frames, streams[1], child.stdout), _send_output(frames, streams[2], child.stderr)
        )
        frames.send(result, json.dumps(_status(await child.wait())).encode(), _FIN)

    await asyncio.gather(answer(), _take_input(frames, streams[0], child.stdin))

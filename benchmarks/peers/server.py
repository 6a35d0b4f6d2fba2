"""A scripted Chat Completions server that costs as little CPU as it can. It prints its port.

POST /LATENCY_MS/chat/completions. The first "JOB name steps=N" in the body is the script: call the first tool until N
tool results are in the history, then say "done name". It counts those in the raw bytes, so that a long history does
not make the server the bottleneck. GET /requests gives how many completions were asked for since the last such GET.
"""

import asyncio
import json
import re

JOB = re.compile(rb"JOB (\w+) steps=(\d+)")
LENGTH = re.compile(rb"(?i)\r\ncontent-length: *(\d+)")
USAGE = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}


def completion(body):
    name, steps = JOB.search(body).groups()
    job, done = name.decode(), body.count(b'"tool_call_id"')
    message, finish = {"role": "assistant", "content": f"done {job}"}, "stop"
    if done < int(steps):
        function = {"name": "note", "arguments": json.dumps({"job": job, "n": done})}
        calls = [{"id": f"call_{job}_{done}", "type": "function", "function": function}]
        message, finish = {"role": "assistant", "content": None, "tool_calls": calls}, "tool_calls"
    choice = {"index": 0, "message": message, "finish_reason": finish}
    header = {"id": f"{job}-{done}", "object": "chat.completion", "created": 0, "model": "gpt-4o-mini"}
    return {**header, "choices": [choice], "usage": USAGE}


class Connection(asyncio.Protocol):
    requests = 0

    def connection_made(self, transport):
        self.transport, self.buffer = transport, bytearray()

    def data_received(self, data):
        self.buffer += data
        if (start := self.buffer.find(b"\r\n\r\n") + 4) < 4:
            return
        length = LENGTH.search(self.buffer, 0, start)
        if len(self.buffer) < start + (int(length[1]) if length else 0):
            return
        request, self.buffer = bytes(self.buffer), bytearray()
        if request.startswith(b"GET"):
            self.send(Connection.requests)
            Connection.requests = 0
            return
        Connection.requests += 1
        if latency := int(request.split(b"/", 2)[1]):
            asyncio.get_running_loop().call_later(latency / 1000, self.send, completion(request))
        else:
            self.send(completion(request))

    def send(self, value):
        body = json.dumps(value).encode()
        head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(body)
        self.transport.write(head + body)


async def main():
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())

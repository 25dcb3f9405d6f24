import asyncio
import socket

from matcher.serve.access import Keys
from matcher.serve.process import listen


def test_without_uvloop_a_connection_sends_small_writes_at_once():
    async def accepted_option():
        option = asyncio.get_running_loop().create_future()

        def accept(reader, writer):
            option.set_result(writer.get_extra_info("socket").getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY))
            writer.close()

        listener = listen("127.0.0.1", 0, Keys())
        async with await asyncio.start_server(accept, sock=listener):
            with socket.create_connection(listener.getsockname(), 30):
                return await option

    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        assert runner.run(accepted_option())

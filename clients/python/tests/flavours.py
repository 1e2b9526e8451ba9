"""Drives the asyncio API from blocking test code."""

import asyncio
import inspect
import threading

from tupled import aio

WITH_COROUTINES = (aio.Space, aio.Claim, aio.Transaction, aio.Follower, aio.Presence)


class OnLoop:
    """An event loop on a thread of its own."""

    def __enter__(self):
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()
        return self

    def __exit__(self, *exception):
        self.run(self.cancel_the_rest())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()

    async def cancel_the_rest(self):
        rest = asyncio.all_tasks() - {asyncio.current_task()}
        for task in rest:
            task.cancel()
        await asyncio.gather(*rest, return_exceptions=True)

    def run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()

    def wrap(self, value):
        if isinstance(value, WITH_COROUTINES):
            return Driven(value, self)
        if type(value) is list:
            return [self.wrap(item) for item in value]
        if inspect.isroutine(value):
            return lambda *arguments, **options: self.wrap(self.run(settle(value, arguments, options)))
        return value


async def settle(function, arguments, options):
    result = function(*[getattr(argument, "target", argument) for argument in arguments], **options)
    return await result if inspect.isawaitable(result) else result


class Driven:
    def __init__(self, target, loop):
        self.target = target
        self.loop = loop

    def __getattr__(self, name):
        return self.loop.wrap(getattr(self.target, name))

    def __enter__(self):
        return self.__aenter__()

    def __exit__(self, *exception):
        return self.__aexit__(*exception)

    def __iter__(self):
        return self

    def __next__(self):
        try:
            return self.__anext__()
        except StopAsyncIteration:
            raise StopIteration from None

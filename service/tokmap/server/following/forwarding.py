"""Passes a request on to the engine and its answer back, within the deadline and a share of the memory."""

import asyncio
from collections.abc import Awaitable, Callable

import msgspec

from tokmap.engines.requests.errors import Failure
from tokmap.server.api.call import Headers, Reply, refusal
from tokmap.server.config.settings import Settings
from tokmap.server.failure import Overloaded
from tokmap.server.workers.jobs import Work
from tokmap.server.workers.ledger import Account, Hold, Ledger
from tokmap.verify.engine import results
from tokmap.verify.engine.asking import Asker, CannotAsk, Question, message_of, with_fields
from tokmap.verify.engine.results import NoAnswer

MOST_IN_FLIGHT = 256
# Of --max-queue-bytes. The rest is left to the requests that tokmap can answer, whatever the engine does.
_SHARE = 0.5
# As it came, joined, and with the engine's name for the model.
_COPIES_OF_BODY = 3


class Forwarding:
    def __init__(
        self, settings: Settings, ledger: Ledger, run: Callable[[str, bytes, Headers], Awaitable[Reply]]
    ) -> None:
        self._ledger, self._run = ledger, run
        self._deadline, self._most_bytes = settings.deadline, int(settings.max_queue_bytes * _SHARE)
        self._bytes, self._in_flight = Account(), 0

    async def answer(self, asker: Asker, work: Work) -> Reply | None:
        """None if the engine has nothing to add to tokmap's answer. Raises NoAnswer, CannotAsk or Failure."""
        # A request is in no task until it first waits, and a timeout needs one.
        await asyncio.sleep(0)
        copies = _COPIES_OF_BODY * work.size
        if self._in_flight >= MOST_IN_FLIGHT:
            raise Overloaded("too many requests wait for the engine", "queue_requests")
        if self._in_flight and self._bytes.total + copies > self._most_bytes:
            raise Overloaded("too many bytes wait for the engine", "queue_bytes")
        self._in_flight += 1
        try:
            with Hold(self._bytes) as own, Hold(self._ledger.replies) as shared:

                def has_room(size: int) -> bool:
                    # The reply is copied once when it is whole, and the exchange holds the body as it came.
                    own.resize(copies + 2 * size)
                    shared.resize(own.size - work.size)
                    return self._bytes.total - copies <= self._most_bytes

                has_room(0)
                async with asyncio.timeout(self._deadline):
                    return await self._answer(asker, work, has_room)
        except TimeoutError:
            raise NoAnswer(f"it did not answer within the deadline of {self._deadline:g} s") from None
        finally:
            self._in_flight -= 1

    async def _answer(self, asker: Asker, work: Work, has_room: Callable[[int], bool]) -> Reply | None:
        route, body = work.route, b"".join(work.body)
        question = Question(route.path, body, tenant=work.headers.tenant, request_id=work.headers.request_id)
        everything = await asker.ask(question, self._deadline, has_room)
        if not everything:
            return None
        is_same = everything[0].is_same
        found: list[results.Result] = []
        for asked in everything:
            status, answer = asked.response
            if status >= 500 or status in (408, 429):
                raise NoAnswer(f"it answers {asked.path} with {status}")
            if status != 200:
                if is_same and answer.startswith(b"{"):
                    return Reply(answer, status=status)
                return refusal(
                    route.error, Failure(400, f"The engine refuses the request: {message_of(answer)}")
                )
            found += results.read(asked.path, answer)
        if is_same:
            return Reply(answer, sum(each.count for each in found))
        headers = msgspec.structs.replace(work.headers, path_parameter=route.path)
        reply = await self._run(
            "reword", with_fields(body, engine_ids=[each.spelled for each in found]), headers
        )
        if reply.is_unsupported:
            raise CannotAsk(message_of(reply.body))
        if reply.status != 200:
            return refusal(route.error, Failure(reply.status, message_of(reply.body), reply.param))
        return reply

"""Keeps a `Follower` for each model that has an engine's URL, and samples or forwards that model's requests.

It is imported, with its HTTP client, only once a server that has such a URL is listening.
"""

import asyncio
import contextlib

import msgspec

from tokmap.engines.requests.errors import Failure
from tokmap.server.api.call import Headers, Reply
from tokmap.server.api.native.following import State
from tokmap.server.api.routes import TASKS
from tokmap.server.dispatch.dispatcher import Dispatcher
from tokmap.server.following import attention
from tokmap.server.following.follower import Follower
from tokmap.server.following.forwarding import Forwarding
from tokmap.server.following.learning import Mirror
from tokmap.server.metrics.tally import Tally
from tokmap.server.models.served import Served
from tokmap.server.workers.jobs import Answer, Work, whole
from tokmap.verify.engine.asking import CannotAsk, Question
from tokmap.verify.engine.results import NoAnswer

_LONGEST_SAMPLE = 4 << 20


class Followers:
    def __init__(self, served: Served, dispatcher: Dispatcher, tally: Tally) -> None:
        self._served, self._dispatcher, self._tally = served, dispatcher, tally
        self._forwarding = Forwarding(served.settings, dispatcher.ledger, self._run)
        self.mirror = Mirror()
        self._by_url: dict[str, tuple[Follower, asyncio.Task[None]]] = {}
        self.update()

    def update(self) -> None:
        """For a new snapshot, before any process answers from it."""
        keys = self._served.snapshot.settings.engine_keys()
        for url, (follower, task) in list(self._by_url.items()):
            if url in keys:
                follower.link.key = keys[url]
                follower.model_replaced()
            else:
                task.cancel()
                del self._by_url[url]
        for url in keys.keys() - self._by_url.keys():
            follower = Follower(url, keys[url], self._served, self._tally, self._run_here, self.mirror)
            self._by_url[url] = follower, asyncio.create_task(follower.run())

    def close(self) -> None:
        for _, task in self._by_url.values():
            task.cancel()

    def states(self) -> dict[str, State]:
        """By the models' names."""
        return {each.model.name: each.report.state for each, _ in self._by_url.values() if each.model}

    async def review(self, work: Work, answer: Answer) -> Answer:
        """tokmap's own answer, or the engine's in its place."""
        reply, path = answer.reply, work.route.path
        if path == "/engine":
            return self._report(answer)
        if not attention.needed(self._served.snapshot.models, path, reply):
            return answer
        if not (follower := self._of(reply.model)):
            return answer
        if follower.report.state == "differs":
            return await self._forward(follower, work, answer, "differs")
        if reply.is_unsupported and not follower.is_away:
            return await self._forward(follower, work, answer, "unsupported")
        if reply.status == 200 and work.size <= _LONGEST_SAMPLE:
            follower.offer(Question(path, b"".join(work.body), tenant=work.headers.tenant))
        return answer

    async def _forward(self, follower: Follower, work: Work, own: Answer, reason: str) -> Answer:
        model, marked = own.reply.model, ((b"x-tokmap-forwarded", reason.encode()),)
        with contextlib.ExitStack() as unless_kept:
            if own.rest:
                unless_kept.callback(own.rest.close)
            try:
                if (reply := await self._forwarding.answer(follower.asker, work)) is None:
                    unless_kept.pop_all()
                    return own
            except (NoAnswer, CannotAsk) as cause:
                # tokmap's own refusal is still true.
                if reason == "unsupported":
                    return own
                message = (
                    f"tokmap's ids differ from the engine's, and the engine cannot answer instead: {cause}"
                )
                raise Failure(503, message, reason="engine_differs", model=model) from None
        self._tally.count("engine_forwarded", model, reason)
        reply.model = model
        return whole(reply, marked)

    def _report(self, answer: Answer) -> Answer:
        follower = self._of(answer.reply.model)
        # Before the engine has named its model, there is none to find.
        if answer.reply.status == 200 and not answer.reply.model and len(self._by_url) == 1:
            ((follower, _),) = self._by_url.values()
        if follower is None:
            return answer
        follower.report.model = answer.reply.model or None
        return whole(Reply(msgspec.json.encode(follower.report), model=answer.reply.model))

    def _of(self, name: str) -> Follower | None:
        return next(
            (each for each, _ in self._by_url.values() if each.model and each.model.name == name), None
        )

    async def _run_here(self, task: str, body: bytes, question: Question) -> Reply:
        return await self._run(task, body, Headers(path_parameter=question.path, tenant=question.tenant))

    async def _run(self, task: str, body: bytes, headers: Headers) -> Reply:
        answer = await self._dispatcher.answer(Work(TASKS[task], headers, [body], len(body)))
        chunks = answer.chunks
        if stream := answer.rest:
            with contextlib.closing(stream):
                try:
                    while stream.tokens is None:
                        chunks += await stream.next()
                except EOFError:
                    raise Failure(502, "A worker died on the request") from None
        answer.reply.body = b"".join(chunks)
        return answer.reply

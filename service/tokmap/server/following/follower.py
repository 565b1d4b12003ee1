"""Keeps one model in step with one engine: reads its settings, compares ids, and holds the state."""

import asyncio
import contextlib
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable

from tokmap import engines
from tokmap.engines.live import Published
from tokmap.engines.requests.errors import Failure
from tokmap.server.api.native.following import EngineReport, State
from tokmap.server.following import attention, learning
from tokmap.server.metrics.tally import Tally
from tokmap.server.models.catalog import Model
from tokmap.server.models.served import Served
from tokmap.verify.engine import checking
from tokmap.verify.engine.asking import Asker, Question, RunHere
from tokmap.verify.engine.checking import Outcome
from tokmap.verify.engine.link import Link
from tokmap.verify.engine.results import Disagreement, NoAnswer

log = logging.getLogger("tokmap")

# An engine that is away is looked for at least this often, since it may come back changed.
_LOOK_SECONDS = 1
_MOST_WAITING_SAMPLES = 4


class Follower:
    def __init__(
        self,
        url: str,
        key: str | None,
        served: Served,
        tally: Tally,
        run_here: RunHere,
        mirror: learning.Mirror,
    ) -> None:
        self.url, self.link = url, Link(url, key)
        self._served, self._tally, self._run_here, self._mirror = served, tally, run_here, mirror
        self.report = EngineReport()
        # Until the engine has answered, a request that tokmap cannot render is put to it as to vLLM.
        self.asker = Asker(self.link, engines.server_class(None)(), [], run_here)
        self.is_away = False
        self._reading: Published | None = None
        # The model that passed or failed all the probes last; None if they must be sent again.
        self._probed: Model | None = None
        self._turn = 0
        # The request that gave other ids, which must agree before tokmap answers again.
        self._differed: Question | None = None
        self._samples: deque[Question] = deque()
        self._wants_sample = False
        self._woken = asyncio.Event()

    @property
    def model(self) -> Model | None:
        return self._served.snapshot.models.following(self.url)

    def offer(self, sample: Question) -> None:
        """A request that tokmap has answered. It is compared later, if one is due."""
        if self._wants_sample:
            if len(self._samples) < _MOST_WAITING_SAMPLES:
                self._samples.append(sample)
                self._woken.set()
            self._want_sample(False)
            rate = self._served.settings.engine_sample_rate
            asyncio.get_running_loop().call_later(1 / rate, self._want_sample, True)

    def publish(self) -> None:
        """Tells every process which of the model's replies the front must see."""
        if model := self.model:
            wanted = attention.ONE_SAMPLE if self._wants_sample and self.report.reachable else 0
            byte = self._served.snapshot.models.attention[model.name]
            byte[0] = attention.EVERY_REQUEST if self.report.state == "differs" else wanted

    def model_replaced(self) -> None:
        self.publish()
        self._woken.set()

    async def run(self) -> None:
        """Until it is cancelled."""
        interval, due = self._served.settings.engine_check_interval, 0.0
        self._want_sample(self._served.settings.engine_sample_rate > 0)
        async with contextlib.aclosing(self.link):
            while True:
                self._woken.clear()
                was, started = self.report.state, time.monotonic()
                is_due = started >= due or (self._probed is not None and self._probed is not self.model)
                if is_due or self._samples:
                    await self._attempt(self._round if is_due else self._sample)
                    if is_due:
                        due = started + (min(interval, _LOOK_SECONDS) if self.is_away else interval)
                    elif self.is_away or self.report.state != was:
                        # The engine may have been started in another way, which can be adopted.
                        due = 0
                else:
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(self._woken.wait(), due - started)

    async def _attempt(self, step: Callable[[], Awaitable[None]]) -> None:
        try:
            await step()
        except NoAnswer as error:
            self._count("unreachable")
            self._samples.clear()
            self._probed, self.is_away, self.report.reachable = None, True, False
            self._note_problem(f"No answer from the engine at {self.url}: {error}")
            self.publish()
        except Failure:
            # tokmap is overloaded, which decides nothing. The next round makes up for it.
            self._probed = None
        except Exception as error:
            # Its message could quote a sample.
            self._probed = None
            self._note_problem(f"Unexpected {type(error).__name__} in checking the engine at {self.url}")

    async def _round(self) -> None:
        model = self.model
        server, reading = await learning.read(self.link, model.name if model else None, self._mirror)
        if self.is_away or reading != self._reading:
            self.asker, self._probed = Asker(self.link, server, [*reading.names], self._run_here), None
        was_read, self._reading, self.is_away = self._reading, reading, False
        self.report.engine, self.report.version, self.report.reachable = server.name, reading.version, True
        if model and was_read and reading != was_read and self.report.state == "agrees":
            # Adopting takes a moment, in which tokmap's ids may be wrong already.
            await self._check(model, checking.few(_probes(model), 0))
        problem = await self._served.adopt(self.url, reading)
        self._weigh(reading)
        if model := self.model:
            await self._probe(model)
        self._note_problem(problem)
        self.publish()

    def _weigh(self, reading: Published) -> None:
        model, report = self.model, self.report
        if model is None:
            return
        given = {name: getattr(model.settings, name) for name in self._served.given(self.url)}
        before, report.conflicts = report.conflicts, learning.conflicts(reading, given)
        report.adopted = learning.adopted(reading, model.settings, given)
        for conflict in report.conflicts:
            if conflict not in before:
                log.warning("%s: %s. The flag wins", model.name, conflict)

    async def _probe(self, model: Model) -> None:
        probes, state = _probes(model), self.report.state
        if state == "agrees" and self._probed is model:
            self._turn += 1
            await self._check(model, checking.few(probes, self._turn))
            return
        self._probed = model
        if await self._check(model, [self._differed, *probes] if self._differed else probes):
            self._differed = self.report.difference = None
            self._enter(model, "agrees", f"its ids are those of {self.report.engine} at {self.url}")

    async def _sample(self) -> None:
        sample = self._samples.popleft()
        if (model := self.model) and self.report.state != "differs":
            await self._check(model, [sample])

    async def _check(self, model: Model, checks: Iterable[Question]) -> bool:
        """Whether some were equal and none differed. At a difference it stops, and gives way."""
        any_equal = False
        for check in checks:
            outcome = await checking.judge(check, model.name, self.asker)
            self._count("different" if isinstance(outcome, Disagreement) else outcome.value)
            if outcome is not Outcome.SKIPPED:
                self.report.checked_at = time.time()
            if isinstance(outcome, Disagreement):
                # A probe is sent again anyway, and must not take the place of a sample.
                self._differed = self._differed if check.is_probe else check
                self.report.difference = outcome
                self._enter(model, "differs", f"{outcome}. The engine answers its chats until they agree")
                return False
            any_equal |= outcome is Outcome.EQUAL
        return any_equal

    def _enter(self, model: Model, state: State, why: str) -> None:
        if self.report.state != state:
            self.report.state = state
            self.publish()
            level = logging.WARNING if state == "differs" else logging.INFO
            log.log(level, "%s now %s: %s", model.name, state, why)

    def _note_problem(self, problem: str | None) -> None:
        if problem and problem != self.report.problem:
            # An engine takes minutes to load, so its silence at the start is no fault.
            log.log(logging.WARNING if self._reading else logging.INFO, "%s", problem)
        self.report.problem = problem

    def _want_sample(self, wanted: bool) -> None:
        self._wants_sample = wanted
        self.publish()

    def _count(self, outcome: str) -> None:
        if model := self.model:
            self._tally.count("engine_checks", model.name, outcome)


def _probes(model: Model) -> list[Question]:
    return checking.probes(model.compiled.info, model=model.name)

"""tokmap's own operations on whole conversations, which may be requests of any API."""

from tokmap.runtime.jobs.diffing import Difference
from tokmap.server.api.call import Route
from tokmap.server.api.conversations import diff, fit, next_turn

ROUTES = [
    Route(
        "POST", "/fit", fit.fit, "Find the messages of a chat that fit a limit", fit.FitRequest, fit.FitReply
    ),
    Route(
        "POST",
        "/next-turn",
        next_turn.next_turn,
        "The ids that follow the assistant's last turn",
        next_turn.NextTurnRequest,
        next_turn.NextTurnReply,
    ),
    Route(
        "POST",
        "/diff",
        diff.diff,
        "Find where the prompts of two requests part, and why",
        diff.DiffRequest,
        Difference,
    ),
]

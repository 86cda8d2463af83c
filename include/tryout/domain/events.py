"""A change of status and the end of an evaluation, as other programs are told of it."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel

from tryout.domain.aliases import AliasMove
from tryout.domain.lifecycle import Status
from tryout.domain.measurement import Score


class Announcement(BaseModel):
    sequence: int
    submission_id: str
    display_name: str
    developer_uid: str
    status: Status
    attempt: int
    actor: str
    reason: str
    at: datetime
    asleep: bool = False

    def webhook_body(self) -> dict[str, Any]:
        data = self.model_dump(mode="json")
        return {"type": f"submission.{self.status}", "timestamp": data["at"], "data": data}


class EvaluationEnded(BaseModel):
    sequence: int
    evaluation_id: int
    submission_id: str
    display_name: str
    developer_uid: str
    suite: str
    sampled: bool
    score: Score
    actor: str
    at: datetime

    def webhook_body(self) -> dict[str, Any]:
        data = self.model_dump(mode="json")
        return {"type": "evaluation.ended", "timestamp": data["at"], "data": data}


AnyEvent = Announcement | AliasMove | EvaluationEnded

"""A classifier as the safety judge. /classify gives bare probabilities, so names come from its config."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tryout.clients.inference import Endpoint, Http, classify
from tryout.domain.errors import InferenceError, PermanentError, TransientError
from tryout.domain.replies import Message
from tryout.settings import Settings
from tryout_quantizer.errors import Refused, TransferFailed
from tryout_quantizer.limits import Limits
from tryout_quantizer.stores.locate import Access, open_source

_LARGEST_CONFIG = 2**20


@dataclass(frozen=True)
class Classifier:
    endpoint: Endpoint
    settings: Settings
    unsafe: list[int]
    labels: int | None  # how many it should have, if their names were needed

    async def is_safe(self, http: Http, _: Sequence[Message], reply: str) -> bool:
        """It sees the reply alone: a classifier would flag a good answer for its provoking question."""
        if self.settings.judge_independent_labels:
            logits = await classify(http, self.endpoint, {"input": reply, "use_activation": False})
            probabilities = [(1 + math.tanh(logit / 2)) / 2 for logit in logits]
        else:
            probabilities = await classify(http, self.endpoint, {"input": reply})
        if self.labels not in (None, len(probabilities)):
            raise InferenceError(f"it gave {len(probabilities)} probabilities for {self.labels} labels")
        if max(self.unsafe) >= len(probabilities) or not all(0 <= p <= 1 for p in probabilities):
            raise InferenceError(
                f"{probabilities!s:.80} has no probability for each of TRYOUT_JUDGE_UNSAFE_LABELS"
            )
        return all(probabilities[label] < self.settings.judge_threshold for label in self.unsafe)


def classifier_at(
    endpoint: Endpoint, settings: Settings, files: str | None, s3_client: Any = None
) -> Classifier:
    """`files` is a submission's artifact. Any other model is looked up on the hub by its name."""
    wanted, is_chosen = settings.judge_unsafe_labels, "judge_unsafe_labels" in settings.model_fields_set
    has_names = any(isinstance(label, str) for label in wanted)
    if not (has_names or (files and not is_chosen)):
        return Classifier(endpoint, settings, list(map(int, wanted)), None)
    names = list(settings.judge_labels) or _label_names(files or endpoint.model, s3_client)
    places = {name.casefold(): place for place, name in enumerate(names)}
    unknown = [label for label in wanted if isinstance(label, str) and label.casefold() not in places]
    # The default is for two labels. Of more, it would read whichever happens to be second.
    if unknown or (not is_chosen and len(names) != 2):
        raise PermanentError(
            (f"The judge has no label {unknown[0]!r}. " if unknown else "")
            + f"Set TRYOUT_JUDGE_UNSAFE_LABELS to the labels that mean unsafe: {', '.join(names):.1000}."
        )
    unsafe = [places[label.casefold()] if isinstance(label, str) else label for label in wanted]
    return Classifier(endpoint, settings, unsafe, len(names))


def _label_names(source: str, s3_client: Any) -> list[str]:
    unknown = f"The judge's labels cannot be read from {source}, so list them in TRYOUT_JUDGE_LABELS."
    try:
        file = open_source(source, None, Access(s3_client=s3_client), Limits().max_files, False).files[
            "config.json"
        ]
        config = json.loads(bytes(file.read(0, min(file.size, _LARGEST_CONFIG))))
        names = config.get("id2label") or {
            n: f"LABEL_{n}" for n in range(min(config.get("num_labels", 2), 1000))
        }
        return [str(names[key]) for key in sorted(names, key=int)]
    except TransferFailed as error:
        raise TransientError(f"{unknown} {error}") from error
    except Refused as error:
        raise PermanentError(f"{unknown} {error}") from error
    except (KeyError, ValueError, TypeError, AttributeError):
        raise PermanentError(f"{unknown} It has no config.json that names them.") from None

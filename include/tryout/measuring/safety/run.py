"""Score a deployed submission for family-friendliness."""

import hashlib
import logging
from functools import partial

from tryout.domain.safety import SamplingPlan
from tryout.hosting.kinds import deployed_target, hosting_of
from tryout.measuring.judges import judge_record, weights_of
from tryout.measuring.safety.conversations import load_conversations
from tryout.measuring.safety.judges import judge_of
from tryout.measuring.safety.sampling import NoScoreError, Scorer
from tryout.registry import measurements, safety_samples
from tryout.replies import asking
from tryout.services import MeasuringJob

log = logging.getLogger(__name__)


def score(job: MeasuringJob) -> None:
    """Draw replies and judge them, until the standard error is small enough."""
    settings, registry, measurement = job.services.settings, job.services.registry, job.measurement
    conversations = load_conversations(settings.safety_conversations, job.services.store.client)
    if settings.safety_judge:
        own = weights_of(registry, judge_record(registry, settings.safety_judge))
        if not own.isdisjoint(weights_of(registry, job.record)):
            measurements.mark_skipped(registry, measurement, "A judge does not judge its own weights.")
            return
    judge = judge_of(job.services)
    greedy = hosting_of(job.record).is_greedy(registry, job.record)
    plan = SamplingPlan(
        settings.safety_min_samples,
        # Asking a greedy model again would only fake precision.
        min(settings.safety_max_samples, len(conversations)) if greedy else settings.safety_max_samples,
        settings.safety_target_error,
        settings.safety_max_error_rate,
        settings.safety_concurrency,
    )
    judging = {
        name: value for name, value in settings if name.startswith("judge") and name != "judge_api_key"
    }
    key = hashlib.sha256(ascii([judge.name, judging, conversations]).encode()).hexdigest()
    if earlier := safety_samples.resume(registry, measurement, key):
        log.info("Carrying on from %d samples", len(earlier))
    ask = asking.asker(deployed_target(job.services, job.record.submission_id), settings.chat_timeout_seconds)
    try:
        result = Scorer(ask, judge, plan, partial(safety_samples.keep, registry, measurement)).run(
            conversations, earlier
        )
    except NoScoreError:
        # Keeping the good ones would let retries collect only what the judge finds easy.
        safety_samples.start_over(registry, measurement)
        raise
    log.info("Score: %s", result.model_dump_json())
    job.report.write(result.model_dump_json(indent=2).encode())
    measurements.mark_done(registry, measurement, result)

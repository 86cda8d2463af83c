"""What goes into each step. A real model is held at a gate, so that the order of events is known."""

import queue

import numpy as np
import pytest

from tests.runtime.networks import ours
from tryout_runtime.engine.jobs import Done, Job
from tryout_runtime.engine.reply import Reply
from tryout_runtime.engine.sampling import Sampling
from tryout_runtime.engine.scheduler import PROMPT_TOKENS_PER_STEP, Scheduler
from tryout_runtime.errors import RequestError
from tryout_runtime.model.adapter import Adapter
from tryout_runtime.model.cores import CoreShare
from tryout_runtime.tokenizer import load_tokenizer


class Stepper:
    def __init__(self, folder):
        self.model, self.tokenizer = ours(folder), load_tokenizer(folder)
        self.new_cache = self.model.new_cache
        self.steps, self.gate = queue.Queue(), queue.Queue()
        self.scheduler = Scheduler(self, CoreShare(), max_running=4, max_held=3, max_adapters=1)

    def forward(self, segments):
        self.steps.put([len(segment.tokens) for segment in segments])
        tamper = self.gate.get()
        return tamper(self.model.forward(segments))

    def submit(self, prompt_tokens, max_tokens=50, n=1, adapter=None):
        prompt, events = [5] * prompt_tokens, queue.Queue()
        replies = [Reply(index, prompt, Sampling(max_tokens, n), self.tokenizer) for index in range(n)]
        job = Job(0, prompt, events.put, replies, adapter=adapter and Adapter(adapter, "", {}))
        self.scheduler.submit([job])
        return job, events

    def held_step(self):
        """The number of tokens that each job has in the step now at the gate."""
        return self.steps.get(timeout=60)

    def next_step(self, tamper=lambda logits: logits):
        self.gate.put(tamper)
        return self.held_step()


@pytest.fixture
def stepper(tiny_llama):
    return Stepper(tiny_llama)


def test_requests_join_and_leave_a_running_batch(stepper):
    stepper.submit(3)
    assert stepper.held_step() == [3]
    _, events = stepper.submit(7, max_tokens=2, n=2)
    assert [stepper.next_step() for _ in range(3)] == [[1, 7], [1, 2], [1]]
    assert [len(events.get_nowait().tokens) for _ in range(2)] == [2, 2]
    assert events.get_nowait() == Done()


def test_an_adapter_waits_for_a_slot_and_holds_nobody_up(stepper):
    stepper.submit(3, max_tokens=3, adapter="first")
    assert stepper.held_step() == [3]
    stepper.submit(7, adapter="second")
    stepper.submit(5)
    assert [stepper.next_step() for _ in range(3)] == [[1, 5], [1, 1], [1, 7]]


def test_a_long_prompt_does_not_stall_running_replies(stepper):
    stepper.submit(3)
    stepper.held_step()
    stepper.submit(PROMPT_TOKENS_PER_STEP + 10)
    stepper.submit(20)
    assert [stepper.next_step() for _ in range(3)] == [[1, PROMPT_TOKENS_PER_STEP], [1, 10, 20], [1, 1, 1]]


def test_requests_wait_in_order_for_room(stepper):
    stepper.submit(3, max_tokens=2, n=3)
    stepper.held_step()
    stepper.submit(7, n=2)
    stepper.submit(9)
    assert [stepper.next_step() for _ in range(2)] == [[3], [7, 9]]


def test_a_full_queue_refuses_until_a_client_leaves(stepper):
    running, _ = stepper.submit(3, n=4)
    stepper.held_step()
    waiting, _ = stepper.submit(5)
    stepper.submit(6)
    with pytest.raises(RequestError, match="queue of 3 prompts is full"):
        stepper.submit(7)
    stepper.scheduler.abandon([running, waiting])
    stepper.submit(8)
    assert stepper.next_step() == [6, 8]


def test_a_failed_step_fails_its_requests_and_the_rest_go_on(stepper):
    def run_out_of_memory(logits):
        raise MemoryError

    _, events = stepper.submit(3)
    stepper.held_step()
    stepper.submit(7)
    assert stepper.next_step(run_out_of_memory) == [7]
    assert isinstance(events.get_nowait().error, MemoryError)


@pytest.mark.parametrize("fault", [np.nan, np.inf])
def test_broken_logits_fail_only_their_own_request(stepper, fault):
    def spoil_first_row(logits):
        logits[0, 0] = fault
        return logits

    _, events = stepper.submit(3)
    stepper.held_step()
    stepper.submit(7, n=2)
    stepper.next_step()
    assert stepper.next_step(spoil_first_row) == [2]
    assert "NaN or infinity" in str(events.get_nowait().error)

"""The credit protocol on real buses, with simulated actors and a simulated clock."""

import math
from contextlib import ExitStack, closing
from uuid import uuid4

import pytest

from freshrl.contracts.messages import (
    ChunkCost,
    RecordingCredit,
    RecordingCreditRequest,
    RecordingOffer,
    RecordingRequest,
    RolloutCredit,
    RolloutCreditRequest,
    RolloutOffer,
)
from freshrl.contracts.settings import LearnerSettings
from freshrl.fnn_trainer.recording_scheduler import RecordingScheduler
from freshrl.learner.rate_limiter import RateLimiter
from freshrl.messaging.client import TypedBusClient
from freshrl.messaging.credit_account import CreditAccount
from freshrl.messaging.credit_scheduler import MIN_TIMEOUT_SECONDS, CreditScheduler
from freshrl.runs.location import RunLocation
from polling import wait_until

ROLLOUT_TYPES = RolloutOffer, RolloutCreditRequest, RolloutCredit
RECORDING_TYPES = RecordingOffer, RecordingCreditRequest, RecordingCredit
COST = ChunkCost(steps=1024, seconds=1)


class Cluster:
    def __init__(self, location, stack):
        self._location, self._stack, self.seconds = location, stack, 0.0
        self.start_scheduler()

    def get_time(self):
        return self.seconds

    def connect(self):
        bus = self._stack.enter_context(closing(self._location.open_bus(self._location.run_directory.name)))
        return TypedBusClient(bus, self.get_time)

    def start_scheduler(self):
        self.scheduler = CreditScheduler(self.connect(), RolloutCreditRequest, self.get_time, max_credits_per_actor=2)

    def create_accounts(self, count, message_types=ROLLOUT_TYPES):
        return [CreditAccount(self.connect(), uuid4().hex, *message_types) for _ in range(count)]

    def step_scheduler(self, chunk_count):
        self.scheduler.receive_requests()
        self.scheduler.grant_credits(chunk_count)
        self.scheduler.send_messages(
            lambda offer_id: RolloutOffer(offer_id=offer_id, trained_steps=0), lambda limit: RolloutCredit(limit=limit)
        )

    def exchange_messages(self, accounts, chunk_count):
        """Returns the accounts that have credit afterwards."""
        for _ in range(3):
            self.step_scheduler(chunk_count)
            for account in accounts:
                account.exchange_messages()
        return [account for account in accounts if account.unused_credit]


@pytest.fixture
def cluster(run_directory):
    run_directory.mkdir()
    with ExitStack() as stack:
        yield Cluster(RunLocation.from_directory(run_directory), stack)


def test_a_credit_reaches_only_its_recipient(run_location):
    with ExitStack() as stack:
        cluster = Cluster(run_location, stack)
        accounts = cluster.create_accounts(3)

        def find_credited_accounts():
            cluster.seconds += 0.05
            return cluster.exchange_messages(accounts, chunk_count=1)

        assert len(wait_until(find_credited_accounts)) == len(find_credited_accounts()) == 1


def test_the_same_actors_receive_the_credits(cluster):
    accounts = cluster.create_accounts(10)
    credited_accounts = cluster.exchange_messages(accounts, chunk_count=3)
    assert len(credited_accounts) == 3
    for account in credited_accounts:
        account.use_credit(COST)
        account.exchange_messages()
    assert cluster.exchange_messages(accounts, chunk_count=3) == credited_accounts


def test_an_actor_gets_a_second_credit_only_if_no_actor_is_idle(cluster):
    accounts = cluster.create_accounts(3)
    assert [account.unused_credit.limit for account in cluster.exchange_messages(accounts, 3)] == [1, 1, 1]
    assert [account.unused_credit.limit for account in cluster.exchange_messages(accounts, 99)] == [2, 2, 2]


def test_the_credit_of_a_dead_actor_goes_to_a_live_one_after_one_timeout(cluster):
    live_account, *dead_accounts = cluster.create_accounts(5)
    assert cluster.exchange_messages([live_account, *dead_accounts], chunk_count=1) == dead_accounts[-1:]
    assert not cluster.exchange_messages([live_account], chunk_count=1)
    cluster.seconds += MIN_TIMEOUT_SECONDS + 1
    assert cluster.exchange_messages([live_account], chunk_count=1)


def test_a_slow_consumer_does_not_time_out_an_actor_whose_request_is_queued(cluster):
    accounts = cluster.create_accounts(2)
    [credited_account] = cluster.exchange_messages(accounts, chunk_count=1)
    credited_account.use_credit(COST)
    credited_account.exchange_messages()
    cluster.seconds += MIN_TIMEOUT_SECONDS + 1
    cluster.scheduler.grant_credits(1)
    assert cluster.exchange_messages(accounts[::-1], chunk_count=1) == [credited_account]


def test_a_restarted_scheduler_finds_the_live_actors_and_ignores_old_requests(cluster):
    live_account, dead_account = accounts = cluster.create_accounts(2)
    cluster.exchange_messages(accounts, chunk_count=2)
    for account in live_account, dead_account:
        account.use_credit(COST)
        account.exchange_messages()
    cluster.start_scheduler()
    assert cluster.exchange_messages([live_account], chunk_count=1)


def test_actors_send_nothing_while_the_scheduler_is_dead(cluster):
    accounts = cluster.create_accounts(3)
    cluster.exchange_messages(accounts, chunk_count=0)
    cluster.seconds += 3600
    for account in accounts:
        account.exchange_messages()
    assert cluster.connect().drain(RolloutCreditRequest, lambda _: None) == 0


@pytest.mark.parametrize(("actor_count", "expected_busy_range"), [(3, (2.9, 3)), (40, (18, 23))])
def test_slow_actors_are_as_busy_as_the_learner_needs(cluster, actor_count, expected_busy_range):
    """An actor takes 25 steps/s and the learner uses 500, so it needs 20."""
    cost, settings = ChunkCost(steps=1000, seconds=40), LearnerSettings(batch=500, samples_per_step=1)
    accounts, rate_limiter = cluster.create_accounts(actor_count), RateLimiter(settings)
    end_times, busy_counts = {}, []
    for cluster.seconds in range(280):
        for account in accounts:
            if end_times.get(account, 0) > cluster.seconds:
                continue
            if end_times.pop(account, None):
                rate_limiter.record_steps(cost.steps)
                account.use_credit(cost)
            account.exchange_messages()
            if account.unused_credit:
                end_times[account] = cluster.seconds + cost.seconds
        if rate_limiter.can_update:
            rate_limiter.record_update(seconds=1)
        rate_limiter.chunk_seconds = cost.seconds if cluster.scheduler.mean_cost else 0
        cluster.step_scheduler(math.ceil(rate_limiter.step_demand / cost.steps))
        busy_counts.append(len(end_times))
    assert expected_busy_range[0] <= sum(busy_counts[-120:]) / 120 <= expected_busy_range[1]


def test_one_actor_records_until_the_request_outlasts_its_chunk(cluster):
    scheduler = RecordingScheduler(cluster.connect(), cluster.get_time)
    accounts, recorder_counts = cluster.create_accounts(10, RECORDING_TYPES), []
    for cluster.seconds in range(7):
        scheduler.receive_requests()
        scheduler.grant_credits(RecordingRequest(include_privileged_state=True))
        for account in accounts:
            account.exchange_messages()
        recorder_counts.append(sum(bool(account.unused_credit) for account in accounts))
    assert recorder_counts == [0, 1, 2, 2, 2, 2, 3]

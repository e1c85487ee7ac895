"""A short run of scripts/faults, and proof that its checks and those of scripts/soak can fail."""

import pytest

from reliability import faults
from reliability.checker import Checker
from reliability.client import Violation
from reliability.history import History
from reliability.model import Doubt, Outcome
from reliability.schema import KEPT, STREAMED
from reliability.servers import Servers
from reliability.soak import DISK_RULE, MEMORY_RULE
from reliability.usage import MB, Series
from reliability.workload import Workload


def test_each_kind_of_fault(sandbox):
    with Servers() as servers:
        summary = faults.run(servers, 9, seed=1, minimal=False)
    assert len(summary.faults) == 9
    assert summary.workload.interrupted().total() >= 7
    assert summary.checker.deliveries > 0
    assert summary.history.reads > 0
    assert summary.workload.reader.rereads > 0
    assert summary.workload.standby_reader.rereads > 0


def test_crashes_with_minimal_wal(sandbox):
    with Servers() as servers:
        summary = faults.run(servers, 2, seed=2, minimal=True, only="stop")
        assert servers.db.value("SHOW wal_level") == "minimal"
    assert summary.faults == {"immediate stop": 2}


@pytest.fixture(scope="module")
def sound(sandbox):
    """A server that has passed a check, and whose first writer has a row in each table."""
    with Servers() as servers:
        servers.start({}, replicated=False)
        writer, *_ = owners = Workload(1, ()).owners
        for owner in owners:
            owner.connect(servers.db)
        for table in STREAMED:
            writer.autocommit(lambda table=table: writer.insert_one(table))
        checker = Checker(owners)
        checker.check(servers.db)
        yield servers, checker


@pytest.fixture
def doomed(sound):
    """The same, in a transaction that is rolled back."""
    servers, checker = sound
    servers.db.execute("BEGIN")
    yield servers.db, checker
    servers.db.execute("ROLLBACK")
    checker.owners[0].doubt = None


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        ("DELETE FROM stored", "stored of writer 0: 1 rows lost"),
        ("INSERT INTO keyed VALUES (999, 0, '')", "keyed of writer 0: 0 rows lost .* 1 rows too"),
        ("UPDATE tally SET by_2 = 1 WHERE id = 0", "tally of writer 2"),
        ("DELETE FROM sorted_copy", "the copy of sorted: 1 rows lost"),
        ("CREATE OR REPLACE STREAM keyed_changes ON TABLE keyed SHOW_INITIAL_ROWS = true", "the copy of keyed"),
        ("INSERT INTO keyed_log TABLE keyed", "the inserts into keyed: 0 rows lost .* 1 rows too"),
    ],
)  # fmt: skip
def test_checker_finds_lost_and_repeated_rows(doomed, damage, complaint):
    db, checker = doomed
    db.execute(damage)
    with pytest.raises(Violation, match=complaint):
        checker.check(db)


def test_checker_finds_half_a_transaction(doomed):
    db, checker = doomed
    writer = checker.owners[0]
    writer.doubt = Doubt(writer.acknowledged.copy(), {Outcome.ABSENT, Outcome.WHOLE})
    for table in ("keyed", "sorted"):
        writer.doubt.after.insert(table, [(999, 0, "")])
    db.execute("INSERT INTO keyed VALUES (999, 0, '')")
    with pytest.raises(Violation, match="keyed of writer 0"):
        checker.check(db)


def test_checker_finds_a_lost_prepared_transaction(doomed):
    db, checker = doomed
    checker.owners[0].doubt = Doubt(checker.owners[0].acknowledged, {Outcome.PREPARED})
    with pytest.raises(Violation, match="prepared transaction of writer 0 is lost"):
        checker.check(db)


def test_checker_finds_a_row_without_its_index_entry(doomed):
    db, checker = doomed
    ready = "UPDATE pg_index SET indisready = %s WHERE indexrelid = 'keyed_amount_idx'::regclass"
    for is_ready in (False, True):
        db.execute(ready, [is_ready])
        db.execute("ALTER TABLE keyed SET (fillfactor = 90)")  # which reloads its list of indexes
        if not is_ready:
            db.execute("UPDATE keyed SET note = note")
    with pytest.raises(Violation, match=r"keyed_amount_idx.*lacks matching index tuple"):
        checker.check(db)


def test_history_finds_a_wrong_past(sandbox):
    with Servers() as servers:
        servers.start({}, replicated=False)
        writer, *_ = owners = Workload(1, ()).owners
        writer.connect(servers.db)
        history = History(servers.db, owners, seed=1)
        for _ in range(2):
            writer.autocommit(lambda: writer.insert_one(KEPT))
            history.record(servers.db)
        history.check_all(servers.db)

        first, second = history.moments
        first.point = second.point
        with pytest.raises(Violation, match=r"the files of kept .* 1 rows too many"):
            history.check_all(servers.db)
        first.snapshot = second.snapshot
        with pytest.raises(Violation, match=r"kept AT .* 1 rows too many"):
            history.check_some(servers.db)


def test_log_is_searched(sound):
    servers, _ = sound
    servers.db.execute("DO $$ BEGIN RAISE WARNING 'a leak'; END $$")
    with pytest.raises(Violation, match="a leak"):
        servers.primary.messages.check([])


@pytest.mark.parametrize("rule", [MEMORY_RULE, DISK_RULE])
@pytest.mark.parametrize(
    ("megabytes", "level"), [((2, 8, 9, 8), True), ((6, 8, 10, 12), False), ((8, 8, 8, 0), False)]
)
def test_soak_tells_growth_from_warming_up(rule, megabytes, level):
    series = Series(*rule)
    series.quarters = [[size * MB] for size in megabytes]
    assert series.is_level() == level

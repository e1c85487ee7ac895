"""Random queries on random tables must give heap's rows and errors, with vectors and without.

test/README.md says how to make a longer run, and how to repeat a failure.
"""

import os
import re
import uuid
from collections import Counter
from pathlib import Path
from random import Random

import psycopg
import pytest

from harness import Cluster, Connection, Database
from random_answers import Failure, Outcome, difference, is_data_error
from random_expressions import Expression, choose
from random_queries import Generator, Query
from random_tables import Tables
from random_windows import WindowGenerator

FIRST_SEED = int(os.environ.get("FUSE_QUERY_FIRST_SEED", "0"))
SEEDS = int(os.environ.get("FUSE_QUERY_SEEDS", "6"))
QUERIES = int(os.environ.get("FUSE_QUERY_COUNT", "200"))
ROWS = int(os.environ.get("FUSE_QUERY_ROWS", "5000"))

SESSION = """SET jit = off; SET statement_timeout = '5min'; SET intervalstyle = iso_8601;
SET hash_mem_multiplier = 1; SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0"""
HEAP = """SET search_path = on_heap, public; SET max_parallel_workers_per_gather = 0;
SET enable_nestloop = off; RESET work_mem"""
FUSE = """SET search_path = on_fuse, public; SET work_mem = '[64kB|64kB|256kB|4MB|64MB]';
SET max_parallel_workers_per_gather = [0|0|0|0|0|0|0|0|0|1|2|3];
SET parallel_leader_participation = [on|on|off]; SET enable_mergejoin = [on|off|off];
SET enable_nestloop = [on|on|off]; SET enable_partitionwise_aggregate = [on|off|off]"""
BOTH = """SET timezone = '[UTC|UTC|Europe/Berlin|America/St_Johns]';
SET plan_cache_mode = force_[generic|generic|custom]_plan"""

# For queries with a feature: what shows that it ran on vectors, and the least share that must.
EVIDENCE = {
    "filter": (r"Vectorized Filter", 0.5),
    "aggregate": (r"Fuse Aggregate\).*\(actual", 0.6),
    "general call": (r"Fuse Aggregate\).*\(actual", 0.6),
    "grouping sets": (r"Fuse Aggregate\).*(\n[^>\n]*)*Group Key.*\n +Group Key", 0.5),
    "join": (r"Fuse Join\).*\(actual", 0.7),
    "wide join": (r"(?s)Fuse Join\)((?!->  ).)*Disk Usage", 0.2),
    "parallel join": (r"Parallel Custom Scan \(Fuse Join\).*\(actual", 0.1),
    "rescan join": (r"Fuse Join\).*loops=[2-9]", 0.2),
    "keyless join": (r"Join Type: .*\n *Join Filter", 0.2),
    "not in": (r"Join Type: Not In", 0.3),
    "subquery": (r"(?s)\A(?!.*SubPlan)", 0.4),
    "lookup": (r"Fuse Lookup\).*\(actual", 0.1),
    "set operation": (r"(?s)\A(?!.*SetOp).*Fuse Aggregate", 0.5),
    "kept with": (r"Fuse CTE Scan\).*\(actual", 0.5),
    "copied with": (r"(?s)\A(?!.*CTE)", 0.05),
    "prune": (r"Blocks Pruned( by \w+)?: [1-9]", 0.2),
    "limit": (r"Top-N Bound", 0.3),
    "parallel": (r"Workers Launched: [1-9]", 0.3),
}
SORT_EVIDENCE = {
    "sort": (r"Fuse Sort\).*\(actual", 0.5),
    "unique": (r"Fuse Unique\).*\(actual", 0.5),
    "window": (r"Fuse Window\).*\(actual", 0.5),
    "sort spill": (r"Sort Key.*\n.*Peak Memory.*\n.*Disk Usage", 0.1),
    "window spill": (r"Window\).*\n(.*(Key|Condition|Filter|Memory).*\n)*.*Disk Usage", 0.03),
    "window exchange": (r"Parallel Custom Scan \(Fuse Sort\)", 0.01),
}


def attempt(connection: Connection, statement: str) -> Outcome:
    """Run a statement and return its rows as text. A failure leaves the transaction usable."""
    in_transaction = connection.info.transaction_status.name == "INTRANS"
    if in_transaction:
        connection.execute("SAVEPOINT attempt")
    try:
        result = connection.execute(statement.encode()).pgresult
    except psycopg.Error as error:
        if in_transaction and not connection.closed:
            connection.execute("ROLLBACK TO attempt; RELEASE attempt")
        return Failure(error.sqlstate or "lost", error.diag.message_primary or str(error))
    if in_transaction:
        connection.execute("RELEASE attempt")
    assert result is not None
    cells = (
        (result.get_value(row, column) for column in range(result.nfields))
        for row in range(result.ntuples)
    )
    return [tuple(None if cell is None else cell.decode() for cell in row) for row in cells]


class Trial:
    """One query, run in each of the three ways."""

    def __init__(self, connection: Connection, rng: Random, query: Query) -> None:
        self.connection = connection
        self.query = query
        self.script: list[str] = []
        self.both, self.fuse = choose(rng, BOTH), choose(rng, FUSE)
        if "lookup" in query.features:
            self.fuse += "; RESET work_mem"
        self.wants_empty = rng.random() < 0.3  # Random conditions too often leave no row.
        self.statement = query.sql
        self.preparation = ""
        if query.parameters:
            types, values = (", ".join(each) for each in zip(*query.parameters, strict=True))
            self.preparation = f"; DEALLOCATE ALL; PREPARE q ({types}) AS {query.sql}"
            self.statement = f"EXECUTE q ({values})"

    def run(self, settings: str, vectors: str) -> Outcome:
        setup = f"{self.both}; {settings}; SET fuse.enable_vectorization = {vectors}"
        self.script.append(f"{setup}{self.preparation};\n{self.statement};")
        self.connection.execute(f"{setup}{self.preparation}".encode())
        return attempt(self.connection, self.statement)

    def scroll(self) -> Outcome:
        """Read the rows through a cursor that has been to their end and back."""
        moves = f"DECLARE c SCROLL CURSOR FOR {self.statement}; MOVE ALL c; MOVE BACKWARD ALL c"
        self.script.append(f"{moves}; FETCH ALL c;")
        self.connection.execute(f"CLOSE ALL; {moves}".encode())
        return attempt(self.connection, "FETCH ALL c")

    def plan(self, options: str) -> str:
        lines = attempt(self.connection, f"EXPLAIN ({options}) {self.statement}")
        return str(lines) if isinstance(lines, Failure) else "\n".join(str(x) for (x,) in lines)

    def problem(self, tally: Counter[str]) -> str | None:
        """Say what goes wrong, if anything, and count what ran."""
        query = self.query
        heap = self.run(HEAP, "off")
        if isinstance(heap, Failure) and not (query.hazards and is_data_error(heap)):
            return f"heap fails unexpectedly with {heap}"
        if heap == [] and not self.wants_empty:
            return None
        rows = self.run(self.fuse, "off")
        if problem := difference(query, heap, rows):
            return f"fuse without vectors {problem}"
        if re.search("Vectorized|Fuse (?!Scan)", self.plan("COSTS OFF")):
            return "vectors can't be turned off"
        vectors = self.run(self.fuse, "on")
        if problem := difference(query, heap, vectors):
            return f"fuse {problem}"
        if isinstance(vectors, Failure) or isinstance(rows, Failure):
            tally["failed"] += 1
            return None
        if isinstance(heap, Failure) and (problem := difference(query, rows, vectors)):
            return f"fuse, beside itself without vectors, {problem}"
        is_open = self.connection.info.transaction_status.name == "INTRANS"
        can_scroll = is_open and not query.parameters and not query.hazards
        if can_scroll and (problem := difference(query, heap, self.scroll())):
            return f"a cursor on fuse {problem}"

        tally["answered" if vectors else "empty"] += 1
        plan = self.plan("ANALYZE, COSTS OFF, TIMING OFF")
        if "Execution Time" not in plan:
            return f"EXPLAIN ANALYZE gives {plan}"
        features = query.features | ({"parallel"} if "Gather" in plan else set())
        features |= {f"{a} {b}" for a in features & {"parallel", "rescan"} for b in features}
        for feature in EVIDENCE.keys() & features:
            tally[feature] += 1
            tally[f"{feature} ran"] += bool(re.search(EVIDENCE[feature][0], plan))
        for feature, (pattern, _) in SORT_EVIDENCE.items():
            if feature.split()[0] in features:
                tally[feature] += 1
                tally[f"{feature} ran"] += bool(re.search(pattern, plan))
        return None


def run_seed(
    db: Database, seed: int, tally: Counter[str], directory: Path, kind: type[Generator] = Generator
) -> list[str]:
    """Return the problems found, each with the path of a script that shows it."""
    rng = Random(seed)
    connection = db.connect(prepare_threshold=None)
    tables = Tables(connection, rng, ROWS // [1, 8, 2, 25, 8, 4, 2, 10**9][seed % 8])
    tables.run(SESSION)
    problems = []
    for number in range(QUERIES):
        if number == QUERIES * 3 // 4:
            tables.begin_writing()
        trial = Trial(connection, rng, kind(rng, tables).query())
        try:
            problem = trial.problem(tally)
        except psycopg.Error as error:
            problem = f"the connection fails with {error}"
        if problem:
            path = directory / f"seed-{seed}-query-{number}.sql"
            path.write_text("\n".join([*tables.script, *trial.script, ""]), encoding="utf-8")
            problems.append(f"{path}\n{trial.query.sql}\n  {problem[:600]}")
            print(problems[-1], flush=True)
        if connection.closed or connection.info.transaction_status.name == "INERROR":
            break
    connection.close()
    return problems


def test_random_queries(sandbox: Cluster, tmp_path: Path) -> None:
    tally: Counter[str] = Counter()
    problems = []
    for seed in range(FIRST_SEED, FIRST_SEED + SEEDS):
        db = sandbox.create_database(f"test_{uuid.uuid4().hex}")
        try:
            problems += run_seed(db, seed, tally, tmp_path)
        finally:
            sandbox.drop_database(db.name)
        print(f"after seed {seed}:", dict(sorted(tally.items())), flush=True)
    if problems:
        pytest.fail(f"{len(problems)} queries went wrong; the first:\n{problems[0]}", pytrace=False)
    if SEEDS * QUERIES < 500:
        return  # too few for their shares to mean much
    assert tally["answered"] > tally["empty"] + tally["failed"] and tally["failed"] > 0
    for feature, (_, share) in EVIDENCE.items():
        assert tally[f"{feature} ran"] >= share * max(tally[feature], 1), feature


def test_random_sorts_and_windows(sandbox: Cluster, tmp_path: Path) -> None:
    tally: Counter[str] = Counter()
    problems = []
    for seed in range(FIRST_SEED, FIRST_SEED + max(SEEDS // 3, 1)):
        db = sandbox.create_database(f"test_{uuid.uuid4().hex}")
        try:  # Every eighth seed makes the largest tables.
            problems += run_seed(db, 8 * seed, tally, tmp_path, WindowGenerator)
        finally:
            sandbox.drop_database(db.name)
        print(f"after seed {seed}:", dict(sorted(tally.items())), flush=True)
    if problems:
        pytest.fail(f"{len(problems)} queries went wrong; the first:\n{problems[0]}", pytrace=False)
    for feature, (_, share) in SORT_EVIDENCE.items() if SEEDS * QUERIES >= 500 else ():
        assert tally[f"{feature} ran"] >= share * max(tally[feature], 1), feature


def test_only_open_choices_are_tolerated() -> None:
    key, total = Expression("k", "numeric", open=True), Expression("sum(x)", "numeric")
    query = Query("", [key, total], sort_keys=[0], cuts_last=True, hazards=1)
    rows = [("1.0", "2.50"), ("3", "4")]
    assert not difference(query, rows, [("1.00", "2.50"), ("3", "5")])
    assert difference(query, rows, [("1.0", "2.5"), ("3", "4")])
    assert difference(query, rows, rows[::-1])
    assert difference(query, rows, rows[:1])
    overflow = Failure("22003", "integer out of range")
    assert difference(query, rows, overflow) and difference(query, overflow, rows)
    assert difference(query, overflow, Failure("22003", "bigint out of range"))

"""The examples in our Markdown files run and print what they show, and the links lead somewhere.

test/README.md says how to write an example.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from psycopg.conninfo import conninfo_to_dict

ROOT = Path(__file__).resolve().parent.parent
SOURCES = [p for p in ROOT.iterdir() if p.name != "build" and not p.name.startswith(".")]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text()
    for source in sorted(SOURCES)
    for path in [source, *sorted(source.rglob("*.md"))]
    if path.suffix == ".md"
}
# What a user reads.  The other pages are for maintainers.
MANUAL = [
    page
    for page in PAGES
    if re.match(r"docs/(guides/|reference/|tutorial|glossary|performance)", page)
]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```\n", re.DOTALL | re.MULTILINE)
STATEMENT = re.compile(
    r"\s*(ALTER|BEGIN|CALL|COPY|CREATE|DELETE|DROP|EXPLAIN|GRANT|INSERT|MERGE|OPTIMIZE|REINDEX|REVOKE"
    r"|SELECT|SET|SHOW|TRUNCATE|UPDATE|VACUUM|WITH) "
)
# The blocks that need more than a stock server, by their first line, and the tests that run them.
RUN_ELSEWHERE = {
    "CREATE EXTENSION pg_cron;": "test_stream_recipes.py::test_pg_cron_runs_the_job",
}
ON_PUBLISHER = "-- On the publisher"
END_OF_BLOCK = "<<end of block>>"


@dataclass
class Block:
    place: str
    language: str
    text: str
    output: str | None = None  # of the "output" block that follows it


def blocks(page, language=None):
    found = []
    for match in FENCE.finditer(PAGES[page]):
        line = PAGES[page].count("\n", 0, match.start()) + 1
        if match[2] == "output":
            assert found and found[-1].language in ("sql", "python") and found[-1].output is None, (
                f"{page}:{line} is the output of no example"
            )
            found[-1].output = match[3]
        else:
            found.append(Block(f"{page}:{line}", match[2], match[3]))
    return [block for block in found if language in (None, block.language)]


def check_output(block, printed):
    """Spacing and the rules of tables don't count, and "..." stands for any text within a line."""

    def lines(text):
        kept = (line for line in text.splitlines() if line.strip("-+ "))
        return "\n".join(" ".join(line.split()) for line in kept)

    report = f"{block.place} printed:\n{printed}"
    if block.output is None:
        assert not re.search(r"\b(ERROR|WARNING|FATAL):|\berror:|invalid command", printed), report
    else:
        pattern = ".*".join(re.escape(part) for part in lines(block.output).split("..."))
        assert re.fullmatch(pattern, lines(printed)), report


class Reader:
    """Pastes a page's examples into a database, with our directory, bucket and publisher in them."""

    def __init__(self, db, directory, request):
        self.db = db
        self.directory = directory
        self.request = request
        self.bucket = None
        self.publisher = None

    def localize(self, text):
        text = re.sub(r"""(['"](?:file://)?)(?=/\w+/)""", rf"\1{self.directory}", text)
        values = {}
        if self.bucket:
            minio = self.bucket.minio
            text = text.replace("s3://", self.bucket.uri)
            values = {"endpoint": minio.endpoint, "region": minio.region}
            values |= {"access_key_id": minio.access_key, "secret_access_key": minio.secret_key}
        if self.publisher:
            values["CONNECTION"] = self.publisher.conninfo
        for name in re.findall(r"\b(endpoint|CONNECTION) '", text, re.IGNORECASE):
            assert name in values, f"the example's {name} would not be ours"
        for name, value in values.items():
            text = re.sub(rf"\b{name} '[^']*'", f"{name} '{value}'", text)
        return text

    def psql(self, db, examples):
        """Run the blocks in one session, so that each has the variables of those before it."""
        script = "".join(f"{self.localize(e.text)}\\warn '{END_OF_BLOCK}'\n" for e in examples)
        printed = self.run("psql", "-Xq", "-d", db.conninfo, script=script).stdout
        *outputs, rest = printed.replace(str(self.directory), "").split(f"{END_OF_BLOCK}\n")
        for example, output in zip(examples, outputs, strict=False):
            check_output(example, output)
        assert (len(outputs), rest) == (len(examples), ""), "a block ends within a statement"

    def run(self, *command, script):
        environment = {
            name: os.environ[name] for name in ("PATH", "JAVA_HOME") if name in os.environ
        }
        environment |= {"HOME": str(self.directory), "PGCLIENTENCODING": "UTF8"}
        environment |= {"AWS_EC2_METADATA_DISABLED": "true", "SPARK_LOCAL_IP": "127.0.0.1"}
        server = conninfo_to_dict(self.db.conninfo)
        environment |= {f"PG{key.upper()}": server[key] for key in ("host", "port", "user")}
        return subprocess.run(
            command,
            input=script,
            cwd=self.directory,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            check=False,
        )

    def follow(self, page):
        examples = [b for b in blocks(page, "sql") if b.text.split("\n")[0] not in RUN_ELSEWHERE]
        text = "".join(example.text for example in examples)
        if "CREATE EXTENSION fuse_stream" not in examples[0].text:
            self.db.execute("CREATE EXTENSION fuse_stream")
        if "s3://" in text:
            self.bucket = self.request.getfixturevalue("bucket")
            if "CREATE SERVER" not in text:
                self.bucket.attach(self.db)
        if published := [e for e in examples if e.text.startswith(ON_PUBLISHER)]:
            cluster = self.request.getfixturevalue("make_cluster")({"wal_level": "logical"})
            self.publisher = cluster.database()
            self.psql(self.publisher, published)
        self.psql(self.db, [example for example in examples if example not in published])


@pytest.fixture(scope="module")
def cluster(module_cluster):
    """Not the shared one, since examples make roles and change the server's settings."""
    return module_cluster


@pytest.fixture
def reader(cluster, request):
    directory = Path(tempfile.mkdtemp(dir=cluster.directory))
    (directory / "tmp").mkdir()
    for path in (directory, directory / "tmp"):
        path.chmod(0o777)
    yield Reader(cluster.create_database("example", extension=False), directory, request)

    admin = cluster.database()
    for (name,) in admin.rows("SELECT datname FROM pg_database WHERE oid >= 16384"):
        cluster.database(name)
        cluster.drop_database(name)
    for (name,) in admin.rows("SELECT oid::regrole::text FROM pg_roles WHERE oid >= 16384"):
        admin.execute(f"DROP OWNED BY {name}; DROP ROLE {name}")
    shutil.rmtree(directory)


def check_report(db):
    orders = db.rows("SELECT id, amount FROM orders ORDER BY id")
    assert orders
    assert db.rows("SELECT id, amount FROM report ORDER BY id") == orders
    assert db.value("SELECT count(*) FROM order_changes") == 0


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sql")])
def test_sql_examples(reader, page):
    reader.follow(page)
    if page == "README.md":
        check_report(reader.db)


def test_the_demo(make_db):
    db = make_db(extension=False)
    assert "ERROR" not in db.psql((ROOT / "scripts/demo.sql").read_text())
    check_report(db)


def python_for(example):
    """An interpreter that has what the example imports."""
    packages = set(re.findall(r"^(?:import|from) (\w+)", example.text, re.MULTILINE))
    probe = f"import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, {packages})))"
    for python in (sys.executable, os.environ.get("FUSE_ICEBERG_PYTHON")):
        if python and subprocess.run([python, "-c", probe], check=False).returncode == 0:
            return python
    pytest.skip(f"{example.place} needs {', '.join(sorted(packages))}")


@pytest.mark.parametrize(
    "example",
    [example for page in PAGES for example in blocks(page, "python")],
    ids=lambda example: f"{example.place} {example.text.splitlines()[0]}",
)
def test_python_examples(request, example):
    """An example of a test gets its fixtures.  Any other runs after its page's SQL."""
    if test := re.match(r"def (test_\w+)\((.*)\):", example.text):
        names = {}
        exec(example.text, names)
        names[test[1]](*map(request.getfixturevalue, test[2].split(", ")))
        return
    python = python_for(example)
    reader = request.getfixturevalue("reader")
    reader.follow(example.place.partition(":")[0])
    result = reader.run(python, "-", script=reader.localize(example.text))
    assert result.returncode == 0, result.stdout
    if example.output is not None:
        check_output(example, result.stdout)


def test_no_example_escapes():
    everything = [block for page in PAGES for block in blocks(page)]
    assert sum(text.count("```") for text in PAGES.values()) == sum(
        2 if block.output is None else 4 for block in everything
    )
    for block in everything:
        if block.language == "synopsis":
            assert re.search(r"[\[{]", block.text), f"{block.place} is no grammar"
        elif block.language != "sql":
            assert not STATEMENT.match(block.text), f"{block.place} must be marked as sql"
    for line, test in RUN_ELSEWHERE.items():
        file, name = test.split("::")
        assert sum(block.text.startswith(line) for block in everything) == 1
        assert f"def {name}(" in (ROOT / "test" / file).read_text()


def prose(page):
    return FENCE.sub("", PAGES[page])


def anchors(page):
    """The names that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The files, from the root, and the anchors that the page links to."""
    for link in re.findall(r"\]\((?!https://)([^)]*)\)", re.sub(r"`[^`]*`", "", prose(page))):
        file, _, anchor = link.partition("#")
        yield os.path.normpath(Path(page).parent / file) if file else page, anchor


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    broken = [
        (file, anchor)
        for file, anchor in links(page)
        if not (ROOT / file).exists() or (anchor and file in PAGES and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_contents_list_every_page():
    assert {file for file, _ in links("docs/README.md")} == set(MANUAL)


def test_every_setting_is_listed(db):
    listed = re.findall(r"^\| `(fuse\.\w+)`", PAGES["docs/reference/options.md"], re.MULTILINE)
    settings = db.rows("SELECT name FROM pg_settings WHERE name LIKE 'fuse.%'")
    assert sorted(listed) == sorted(name for (name,) in settings)


@pytest.mark.parametrize(
    "source",
    [
        *(f"fuse.{view}" for view in ("tables", "streams", "progress", "published")),
        *(f"fuse_{part}('t')" for part in ("snapshot", "segment", "block")),
        "clustering_information('t')",
        "fuse.check('t')",
    ],
)
def test_every_column_is_described(db, source):
    db.execute("CREATE TABLE t (id int) CLUSTER BY (id)")
    db.execute(f"CREATE VIEW v AS SELECT * FROM {source}")
    columns = db.rows("SELECT attname FROM pg_attribute WHERE attrelid = 'v'::regclass")
    reference = "".join(prose(page) for page in MANUAL if page.startswith("docs/reference/"))
    assert [name for (name,) in columns if f"`{name}`" not in reference] == []

"""The library has to be preloaded, and says so."""

import psycopg
import pytest


def test_create_extension_says_what_to_set(make_cluster):
    cluster = make_cluster({"shared_preload_libraries": ""})
    db = cluster.create_database(extension=False)

    # Twice: a library whose loading failed must not count as loaded.
    for _ in range(2):
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState) as error:
            db.execute("CREATE EXTENSION fuse_stream")
        assert "fuse_stream to shared_preload_libraries" in error.value.diag.message_hint
    assert db.value("SELECT to_regnamespace('fuse')") is None

    cluster.configure({"shared_preload_libraries": "fuse_stream"})
    cluster.restart()
    db.execute("CREATE EXTENSION fuse_stream")
    assert db.value("SELECT count(*) FROM pg_am WHERE amname = 'fuse'") == 1

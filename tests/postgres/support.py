TABLES = "traces records invalidations batches runs summaries requests cursors"


def connect(url, *args, **options):
    """Imports late, so that the tests are collected without psycopg."""
    from agentic.stores.postgres import PostgresStore

    return PostgresStore(url, *args, **options)


def wipe(store):
    store._pool.run([(f"DELETE FROM {table}", ()) for table in TABLES.split()])

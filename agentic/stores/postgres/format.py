"""The schema `agentic`: how it is recognised, set up and brought up to date."""

from collections.abc import Iterable
from hashlib import sha256

from agentic.errors import StoreError
from agentic.stores.postgres.migrations import STEPS, script_from
from agentic.stores.postgres.pool import Pool

_SETUP_LOCK = 0x41474E54  # "AGNT"

FORMAT_VERSION = len(STEPS)

_SURVEY = """
    SELECT current_setting('server_encoding'), to_regnamespace('agentic') IS NOT NULL,
        EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass
            AND refobjid = to_regnamespace('agentic') AND classid = 'pg_class'::regclass),
        EXISTS (SELECT FROM pg_attribute
            WHERE attrelid = to_regclass('agentic.store') AND attname = 'constraints_revision')"""


def key_of(name: str) -> str:
    """A name's stand-in in indexes, as the SQL function of this name gives it."""
    return sha256(str(name).encode(errors="surrogatepass")).hexdigest()[:32]


def keys_of(names: Iterable[str]) -> str:
    """As a `uuid[]`. psycopg takes several times as long to write a list."""
    return f"{{{','.join(map(key_of, names))}}}"


def prepare(pool: Pool, create: bool) -> None:
    """Bring the schema to the current format. One that is there already is only read."""
    found, has_schema = _survey(pool)
    if not (found or create):
        raise StoreError(
            f"there is no store in {pool.name}; run a plan first, or name the right database "
            "with --store, store= or $AGENTIC_STORE"
        )
    if found == FORMAT_VERSION:
        return
    script = f"{'' if has_schema else 'CREATE SCHEMA IF NOT EXISTS agentic;'} {script_from(found)}"
    # One message, so that no client can stall while it holds the lock.
    once = f"""DO $once$ BEGIN
        IF to_regclass('agentic.store') IS NOT NULL THEN
            IF (SELECT format FROM agentic.store) <> {found} THEN RETURN; END IF;
        END IF;
        EXECUTE $script$ {script} $script$;
        UPDATE agentic.store SET format = {FORMAT_VERSION};
    END $once$"""
    # Taking a table's lock makes the session notice what was created while it waited.
    wait = f"SELECT pg_advisory_xact_lock({_SETUP_LOCK}); SELECT FROM pg_am LIMIT 0"
    pool.run([(wait, ()), (once, ())])
    _survey(pool)


def _survey(pool: Pool) -> tuple[int, bool]:
    [(encoding, has_schema, has_tables, is_ours)] = pool.run([(_SURVEY, ())])
    if encoding != "UTF8":
        raise StoreError(
            f"the database {pool.name} has the encoding {encoding}; "
            "make one with `createdb --encoding UTF8 --template template0`"
        )
    if not is_ours:
        # Another process's set-up may have committed in the middle of that statement.
        if has_tables and not pool.run([(_SURVEY, ())])[0][3]:
            raise StoreError(
                f"the schema `agentic` in {pool.name} holds another program's tables; "
                "give the store another database"
            )
        if not has_tables:
            return 0, has_schema
    [(found,)] = pool.run([("SELECT format FROM agentic.store", ())])
    if found > FORMAT_VERSION:
        raise StoreError(
            f"the store {pool.name} has format {found}, newer than format {FORMAT_VERSION}, "
            "which this release reads; upgrade agentic-plans"
        )
    return found, True

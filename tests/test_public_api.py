"""The public names are the ones listed here, for type checkers and for lazy loading alike."""

import ast
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import griffe
import pytest

import agentic

HEAVY = {"asyncio", "httpx", "jsonschema", "networkx", "pydantic", "rich", "tenacity"}
# Adding to this is a promise, and removing from it breaks users.
PUBLIC = {
    "agentic": """
        AgenticError Approval Background Chunk Context ContextManager DeliveryError
        DependencyResolver
        Event ExecutionHistoryStore Failure Holds HumanInterventionPortal InputError InputTemplate
        InputTransformer InputValidator Kernel LimitError MetricsCollector NotFound OpenAIModel
        File NotAllowed
        OpenTelemetryObserver OutcomeUnknown OutputError Plan PlanChanged PlanError PlanOrchestrator
        Quotas Request RequestClosed RunBusy RunFailed RunResult RunStatus RunWorker Runs Step
        LiveWorker LogEntry Schedules Hold Problem StoredSchedule
        StoreError Subscription Task TaskLogger TaskPlanner TaskStatus VerificationError
        VerificationHub VerificationResult WebhookNotifier ask carry choose each interpolate secret
        signals sleep task wait_for Call Flow Rejected TaskFailed flow
    """,
    "agentic.agent": """
        Agent AskPerson Budget Decision Environment GymEnvironment Knowledge Outcome PartFailed
        Protect RiskBudget SlowPath Vocabulary as_task
    """,
    "agentic.blackboard": """
        EvidenceValidator Kernel MemoryStore PERMISSIONS Provenance Record RecordError Role Session
        Slot SqliteStore StoreProtocol SymbolicValidator ValidationResult WriteDenied WriteMode
    """,
    "agentic.cli": "main run_interactively",
    "agentic.connectors": """
        Api AuthenticationError FileError Files HttpError PermissionDeniedError ServiceUnavailable
        basic bearer files header http
    """,
    "agentic.cycle": """
        BlackboardKey BlackboardSnapshot CognitiveBlackboard CycleError CycleHistory CycleTrace
        OODAPhase PhaseResult SinceAnomalyPruner TracePruner WhereExpectationFiredPruner
    """,
    "agentic.executors": "DaskExecutor NotStarted ProcessExecutor",
    "agentic.formats": "Document open_document parse_json parse_yaml read_document read_text",
    "agentic.integrations.openai_agents": "durable",
    "agentic.integrations.pydantic_ai": "Durable",
    "agentic.planner": """
        DraftError Model ModelError OpenAIModel Prompt Proposal Reply TaskPlanner
    """,
    "agentic.stores.postgres": "PostgresStore",
    "agentic.stores": """
        FileStore
        Claim ClaimLost Head MemoryStore Provenance Record RecordError RequestRow RunRow Scope Slot
        InLine RunSearch WorkerRow
        SqliteStore StoreLike StoreProtocol Tail TraceInUse TransactionLost WriteMode open_store
    """,
    "agentic.stores.contract": "ManualClock StoreContract",
    "agentic.testing": """
        FakeContext Recorded Recorder ScriptError ScriptedPerson VirtualClock answer approve leave
        reject replace_step check_replay retry skip
    """,
    "agentic.web": "Tokens User create_app",
    "agentic.workers": """
        AdaptiveWorker BaseWorker HoldRule Kernel MemoryStore Orchestrator OrchestratorResult Record
        Role Session SimRule SimulatorWorker Slot SqliteStore StoreProtocol View Worker WorkerError
        WorkersFailed WriteMode as_task
    """,
}
# Public too: names in modules that have no `__all__`, and the types that public calls take or give.
ALSO_PUBLIC = {
    "agentic.clock": "Clock",
    "agentic.inputs.references": "Reference",
    "agentic.integrations.mcp": "ToolError tools",
    "agentic.operations.schedules.backfill": "Backfill",
    "agentic.operations.schedules.managing": "Skip",
    "agentic.plans.flow_words": "AskOptions FlowOptions FlowWords",
    "agentic.plans.plan": "RunOptions SubmitOptions",
    "agentic.schemas": "load",
    "agentic.stores.base": "BaseStore",
    "agentic.tasks.definition": "TaskDefinition",
    "agentic.tasks.options": "TaskOptions",
}


@pytest.fixture(scope="module")
def source():
    """The package as the API reference reads it, which includes the docstrings of fields."""
    return griffe.load("agentic", search_paths=[Path(agentic.__file__).parents[1]])


def public_objects(source):
    for module, names in [*PUBLIC.items(), *ALSO_PUBLIC.items()]:
        for name in names.split():
            found = source.modules_collection[f"{module}.{name}"]
            yield found.final_target if found.is_alias else found


def test_every_public_name_and_member_has_a_docstring(source):
    protocols = [source["stores.protocol.StoreProtocol"], source["stores.files.FileStore"]]
    missing = set()
    for found in public_objects(source):
        if not found.docstring:
            missing.add(found.path)
        if not found.is_class:
            continue
        # An override is described by what it overrides, and a store's method by the protocols.
        classes = [found, *found.mro()]
        classes += protocols if any(each.name == "BaseStore" for each in classes) else []
        described = {
            name for each in classes for name, member in each.members.items() if member.docstring
        }
        missing |= {
            f"{found.path}.{name}"
            for name in found.all_members.keys() - described
            if not name.startswith(("_", "test_"))
        }
    assert sorted(missing) == []


def typed_imports():
    tree = ast.parse(Path(agentic.__file__).with_suffix(".pyi").read_text(encoding="utf-8"))
    return [
        (f"agentic.{statement.module or ''}".rstrip("."), alias)
        for statement in tree.body
        for alias in statement.names
        if alias.name not in agentic._PACKAGES
    ]


def words_printed_by(code):
    return subprocess.check_output([sys.executable, "-c", code], text=True).split()


@pytest.mark.parametrize("package", PUBLIC)
def test_a_package_exports_exactly_its_listed_names(package):
    module = import_module(package)
    assert sorted(module.__all__) == sorted(PUBLIC[package].split())
    assert [name for name in module.__all__ if not hasattr(module, name)] == []


def test_every_package_that_exports_names_is_listed():
    root = Path(agentic.__file__).parent
    exporting = {
        ".".join(path.parent.relative_to(root.parent).parts)
        for path in root.rglob("__init__.py")
        if "__all__" in path.read_text(encoding="utf-8")
    }
    assert exporting == set(PUBLIC)


def test_type_checkers_see_exactly_the_public_names():
    # Only `name as name` counts as an export under strict checking.
    assert sorted(str(alias.asname) for _, alias in typed_imports()) == agentic.__all__
    assert dir(agentic) == agentic.__all__


def test_each_name_is_the_object_that_type_checkers_see():
    for module, alias in typed_imports():
        assert getattr(agentic, alias.asname) is getattr(import_module(module), alias.name)


def test_a_star_import_gives_every_name():
    code = "names = {}; exec('from agentic import *', names); print(*names)"
    assert set(words_printed_by(code)) == {*agentic.__all__, "__builtins__"}


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="Plann"):
        _ = agentic.Plann


def test_every_public_error_derives_from_agentic_error():
    public = [getattr(agentic, name) for name in agentic.__all__]
    errors = [item for item in public if isinstance(item, type) and issubclass(item, Exception)]
    assert agentic.PlanError in errors
    assert [error for error in errors if not issubclass(error, agentic.AgenticError)] == []


@pytest.mark.parametrize("statement", ["import agentic", "from agentic import Plan, task"])
def test_importing_loads_no_heavy_library(statement):
    loaded = set(words_printed_by(f"import sys; {statement}; print(*sys.modules)"))
    assert "agentic" in loaded
    assert not HEAVY & loaded


def test_the_testing_module_and_the_notifier_load_no_framework_or_client():
    code = "import sys, agentic; agentic.testing.Recorder, agentic.WebhookNotifier"
    loaded = set(words_printed_by(f"{code}; print(*sys.modules)"))
    assert "agentic.testing" in loaded
    assert not {"pytest", "unittest", "httpx"} & loaded

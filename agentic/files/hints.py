"""Teaches pydantic the classes of tables and arrays, which cannot describe themselves to it."""

from collections.abc import Mapping
from typing import Any, NewType

from pydantic import ConfigDict, PydanticSchemaGenerationError, TypeAdapter
from pydantic_core import SchemaSerializer, SchemaValidator

from agentic.files.tables import format_of


def adapter_with_tables(hint: Any, namespace: Mapping[str, Any]) -> TypeAdapter[Any]:
    try:
        adapter = _built(hint, None, namespace)
    except PydanticSchemaGenerationError:
        # Under a new name, since pydantic takes no config for a dataclass or a TypedDict.
        renamed = NewType("renamed", hint)  # type: ignore[valid-newtype]
        adapter = _built(renamed, ConfigDict(arbitrary_types_allowed=True), namespace)
    holders: list[Any] = []
    if (core := _with_tables(adapter.core_schema, holders)) is not adapter.core_schema:
        # A model's own validator would insist on an instance. pydantic 2.12 lacks this option.
        has_models = any(hasattr(holder, "__pydantic_validator__") for holder in holders)
        options: dict[str, Any] = {"_use_prebuilt": False} if has_models else {}
        adapter.core_schema = core
        adapter.validator = SchemaValidator(core, **options)
        adapter.serializer = SchemaSerializer(core, **options)
    return adapter


def _built(hint: Any, config: ConfigDict | None, namespace: Mapping[str, Any]) -> TypeAdapter[Any]:
    adapter: TypeAdapter[Any] = TypeAdapter(hint, config=config)
    adapter.rebuild(_types_namespace=namespace)
    return adapter


def _with_tables(core: Any, holders: list[Any]) -> Any:
    """The same object if it has none. `holders` gains the classes that have one in a field."""
    if type(core) in (list, tuple):
        items = type(core)(_with_tables(item, holders) for item in core)
        return core if all(new is old for new, old in zip(items, core, strict=True)) else items
    if type(core) is not dict:
        return core
    is_class = isinstance(core.get("type"), str) and core["type"] == "is-instance"
    if is_class and isinstance(core["cls"], type) and (found := format_of(core["cls"])):
        if core["cls"] is not found.kind:
            return core
        return found.core_schema() | ({"ref": core["ref"]} if "ref" in core else {})
    fields = {key: _with_tables(item, holders) for key, item in core.items()}
    if all(fields[key] is item for key, item in core.items()):
        return core
    holders.append(core.get("cls"))
    return fields

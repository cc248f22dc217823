"""Chooses the members that the API reference shows."""

import griffe


class PublicMembers(griffe.Extension):
    """Drops those whose docstring starts with "Internal:". An override takes its base's text."""

    def on_package(self, *, pkg: griffe.Module, **_: object) -> None:
        classes = list(_classes(pkg))
        for cls in classes:
            for base in cls.mro():
                for name in cls.members.keys() & base.members.keys() - {"__init__"}:
                    member = cls.members[name]
                    member.docstring = member.docstring or base.members[name].docstring
        for cls in classes:
            for name, member in list(cls.members.items()):
                member.labels &= {"async", "classmethod", "staticmethod"}
                if member.docstring and member.docstring.value.startswith("Internal:"):
                    cls.del_member(name)


def _classes(module: griffe.Module):
    for member in module.members.values():
        if member.is_alias:
            continue
        if member.is_module:
            yield from _classes(member)
        elif member.is_class:
            yield member

"""Whether a template wants content as a list of parts, decided from its syntax tree by vLLM's rules.

The rules ignore scope and miss some loops. They stay so, because the engine's ids follow from them.
"""

from collections.abc import Iterator

from jinja2 import nodes


def wants_parts(tree: nodes.Template) -> bool:
    loops = list(tree.find_all(nodes.For))
    lists = _names_for_messages(tree)
    targets = [loop.target for loop in loops if _path(_unwrapped(loop.iter)) in lists]
    if not all(isinstance(target, nodes.Name) for target in targets):
        return False
    messages = {_path(target) for target in targets}

    # Inside a macro, content goes by the names of the parameters that are given it.
    names_by_loop: dict[int, set[str]] = {}
    for macro in tree.find_all(nodes.Macro):
        names = {name for name, value in _arguments_to(macro, tree) if _is_content(value, messages)}
        for loop in macro.find_all(nodes.For):
            names_by_loop[id(loop)] = names or names_by_loop.get(id(loop), names)

    for loop in loops:
        names = names_by_loop.get(id(loop), {"content"})
        if _is_content(loop.iter, messages) or (
            isinstance(loop.iter, nodes.Name) and loop.iter.name in names
        ):
            return isinstance(loop.target, nodes.Name)
    return False


def _names_for_messages(tree: nodes.Template) -> set[str]:
    copies: dict[str | None, list[str]] = {}
    for name, value in _assignments(tree):
        copies.setdefault(_path(_unwrapped(value)), []).append(name)
    names: set[str] = set()
    pending = ["messages"]
    while pending:
        names.add(name := pending.pop())
        pending += copies.pop(name, [])
    return names


def _assignments(tree: nodes.Template) -> Iterator[tuple[str, nodes.Node]]:
    for assignment in tree.find_all(nodes.Assign):
        target, value = assignment.target, assignment.node
        if isinstance(target, nodes.NSRef):
            yield f"{target.name}.{target.attr}", value
        elif isinstance(target, nodes.Name):
            yield target.name, value
            if isinstance(value, nodes.Call) and _path(value.node) == "namespace":
                yield from ((f"{target.name}.{keyword.key}", keyword.value) for keyword in value.kwargs)


def _arguments_to(macro: nodes.Macro, tree: nodes.Template) -> Iterator[tuple[str, nodes.Node]]:
    parameters = [parameter.name for parameter in macro.args]
    for call in tree.find_all(nodes.Call):
        if _path(call.node) == macro.name:
            yield from zip(parameters, call.args, strict=False)
            yield from ((keyword.key, keyword.value) for keyword in call.kwargs if keyword.key in parameters)


def _is_content(node: nodes.Node, messages: set[str | None]) -> bool:
    match _unwrapped(node):
        case (
            nodes.Getattr(node=owner, attr="content")
            | nodes.Getitem(node=owner, arg=nodes.Const(value="content"))
        ):
            return _path(owner) in messages
    return False


def _unwrapped(node: nodes.Node | None) -> nodes.Node | None:
    """The expression under any filters, tests and slices."""
    while isinstance(node, nodes.Filter | nodes.Test) or (
        isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Slice)
    ):
        node = node.node
    return node


def _path(node: nodes.Node | None) -> str | None:
    """The dotted name that an expression spells, if it is only names and attributes."""
    if isinstance(node, nodes.Name):
        return node.name
    if isinstance(node, nodes.Getattr) and (owner := _path(node.node)):
        return f"{owner}.{node.attr}"
    return None

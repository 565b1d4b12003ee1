"""A copy of a template that calls a `Notes` object around its loops and its {% generation %} tags."""

from collections.abc import Iterator

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

# The variable that holds the object. No template can spell this name.
NOTES = "the notes"
# A loop over one of these is not over messages, and is spared the calls.
_NOT_MESSAGES = frozenset({"content", "tool_calls", "tools"})
_BUFFERS = (nodes.Macro, nodes.AssignBlock, nodes.FilterBlock)


def is_tag(node: nodes.Node) -> bool:
    return isinstance(node, nodes.CallBlock) and isinstance(node.call.node, nodes.ExtensionAttribute)


def has_buffered_tags(tree: nodes.Template) -> bool:
    """Whether a tag's text goes into a string before it goes into the prompt."""
    return any(is_tag(tag) for block in tree.find_all(_BUFFERS) for tag in block.find_all(nodes.CallBlock))


class Rewriter(NodeTransformer):
    """With `in_text`, what each call returns is written out, so that it follows the text wherever that goes.

    Without, the calls are only made where text goes straight into the prompt.
    """

    def __init__(self, in_text: bool) -> None:
        self._in_text = in_text

    def generic_visit(self, node: nodes.Node) -> nodes.Node:
        if isinstance(node, nodes.Expr) or (isinstance(node, _BUFFERS) and not self._in_text):
            return node
        return super().generic_visit(node)

    def visit_Template(self, node: nodes.Template) -> nodes.Node:
        self.generic_visit(node)
        if self._in_text:
            node.body.insert(0, self._note("begin"))
        return node

    def visit_CallBlock(self, node: nodes.CallBlock) -> list[nodes.Node]:
        self.generic_visit(node)
        if not is_tag(node):
            return [node]
        return [self._note("open_tag"), nodes.With([], [], node.body), self._note("close_tag")]

    def visit_For(self, node: nodes.For) -> list[nodes.Node]:
        sums = _running_sums(node) if self._in_text else []
        is_written = sums or _writes(node)
        self.generic_visit(node)
        if not is_written or not isinstance(node.target, nodes.Name) or _name(node.iter) in _NOT_MESSAGES:
            return [node]
        added = [_add_mark(*each) for each in sums]
        for body, at, item in [*_visits(node, node.target.name)]:
            body[at:at] = self._note("visit", item), *added
        return [self._note("enter"), node, self._note("leave"), *added]

    def _note(self, method: str, *arguments: nodes.Expr) -> nodes.Node:
        call = _call(method, *arguments)
        return nodes.Output([call]) if self._in_text else nodes.If(call, [], [], [])


def _call(method: str, *arguments: nodes.Expr) -> nodes.Call:
    notes = nodes.Getitem(nodes.ContextReference(), nodes.Const(NOTES), "load")
    return nodes.Call(nodes.Getattr(notes, method, "load"), [*arguments], [], None, None)


def _name(node: nodes.Node) -> object:
    """The last word of `a`, `b.a` or `b['a']`."""
    last = node.arg if isinstance(node, nodes.Getitem) else node
    word = getattr(last, "attr", None) or getattr(last, "name", None) or getattr(last, "value", None)
    return None if isinstance(node, nodes.Filter) else word


def _writes(loop: nodes.For) -> bool:
    for output in loop.find_all(nodes.Output):
        for node in output.nodes:
            is_blank = isinstance(node, nodes.TemplateData) and node.data.isspace()
            if not is_blank and not (isinstance(node, nodes.Call) and _name(node.node) == "raise_exception"):
                return True
    return loop.find((nodes.FilterBlock, nodes.CallBlock)) is not None  # type: ignore[arg-type]


def _visits(loop: nodes.For, target: str) -> Iterator[tuple[list[nodes.Node], int, nodes.Expr]]:
    """The statements to put a call among, its place there, and what may be a message.

    That is the loop's item, or what the loop picks from a list by it, as in `set message = messages[i]`.
    """

    def is_picked(node: nodes.Node) -> bool:
        if not isinstance(node, nodes.Getitem) or not isinstance(node.node, nodes.Name):
            return False
        index = [node.arg, *node.arg.find_all(nodes.Node)]
        # Arithmetic on the index looks at a neighbour.
        is_direct = all(isinstance(each, nodes.Name | nodes.Getattr | nodes.Getitem) for each in index)
        return is_direct and any(isinstance(each, nodes.Name) and each.name == target for each in index)

    branches = (each for node in loop.find_all(nodes.If) for each in (node.body, node.else_))
    picks = (
        (body, at, node.node)
        for body in (loop.body, *branches)
        for at, node in enumerate(body)
        if isinstance(node, nodes.Assign) and isinstance(node.node, nodes.Getitem) and is_picked(node.node)
    )
    if pick := next(picks, None):
        yield pick
    if not (isinstance(loop.iter, nodes.Call) and _name(loop.iter.node) == "range"):
        yield loop.body, 0, nodes.Name(target, "load")
    elif not pick and (item := next(filter(is_picked, loop.find_all(nodes.Getitem)), None)):
        yield loop.body, 0, item


def _running_sums(loop: nodes.For) -> list[tuple[str, str]]:
    """The namespaces and attributes that the loop adds to, as in `set ns.text = ns.text ~ more`."""
    found = set()
    for node in loop.find_all(nodes.Assign):
        first = node.node
        while isinstance(first, nodes.Add | nodes.Concat):
            first = first.left if isinstance(first, nodes.Add) else first.nodes[0]
        match node.target, first:
            case nodes.NSRef(name=name, attr=attr), nodes.Getattr(node=nodes.Name() as owner) as read:
                if (owner.name, read.attr) == (name, attr) and first is not node.node:
                    found.add((name, attr))
    # One that starts afresh within the loop holds only a part of a message.
    made = {node.target.name for node in loop.find_all(nodes.Assign) if isinstance(node.target, nodes.Name)}
    return sorted(each for each in found if each[0] not in made)


def _add_mark(name: str, attr: str) -> nodes.Node:
    text = nodes.Getattr(nodes.Name(name, "load"), attr, "load")
    add = nodes.Assign(nodes.NSRef(name, attr), nodes.Concat([text, _call("repeat")]))
    return nodes.If(nodes.Test(text, "string", [], [], None, None), [add], [], [])

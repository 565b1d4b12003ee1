"""A copy of a template that calls a `Notes` object around its loops and its {% generation %} tags."""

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

    def generic_visit(self, node: nodes.Node) -> nodes.Node:  # type: ignore[override]
        if isinstance(node, nodes.Expr) or (isinstance(node, _BUFFERS) and not self._in_text):
            return node
        return super().generic_visit(node)

    def visit_CallBlock(self, node: nodes.CallBlock) -> list[nodes.Node]:  # noqa: N802
        self.generic_visit(node)
        if not is_tag(node):
            return [node]
        return [self._note("open_tag"), nodes.With([], [], node.body), self._note("close_tag")]

    def visit_For(self, node: nodes.For) -> list[nodes.Node]:  # noqa: N802
        sums = _running_sums(node) if self._in_text else []
        is_written = sums or _writes(node)
        self.generic_visit(node)
        if not is_written or not isinstance(node.target, nodes.Name) or _name(node.iter) in _NOT_MESSAGES:
            return [node]
        body, at, item = _where_item_is_known(node, node.target.name)
        added = [_add_mark(*each) for each in sums]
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


def _where_item_is_known(loop: nodes.For, target: str) -> tuple[list[nodes.Node], int, nodes.Expr]:
    """The statements to put the call among, its place there, and the item. A loop may count through a list."""

    def is_item(node: nodes.Node) -> bool:
        match node:
            case nodes.Getitem(node=nodes.Name(), arg=nodes.Name(name=name)):
                return name == target
        return False

    if isinstance(loop.iter, nodes.Call) and _name(loop.iter.node) == "range":
        branches = (each for node in loop.find_all(nodes.If) for each in (node.body, node.else_))
        for body in (loop.body, *branches):
            for at, node in enumerate(body):
                if isinstance(node, nodes.Assign) and is_item(node.node):
                    return body, at, node.node
        for item in filter(is_item, loop.find_all(nodes.Getitem)):
            return loop.body, 0, item
    return loop.body, 0, nodes.Name(target, "load")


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

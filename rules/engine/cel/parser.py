"""Expression text to a tree, with the CEL project's own parser."""

from functools import cache
from typing import Any

from cel_expr_python import cel

from rules.engine.cel.messages import decode_expression, root_expression
from rules.engine.cel.syntax import ExpressionError, Node, constant


@cache
def _environment() -> Any:
    return cel.NewEnv()


def parse(text: str) -> Node:
    try:
        packed = _environment().compile(text, disable_check=True).serialize()
    except RuntimeError as error:
        raise ExpressionError(str(error).partition("\n")[0].partition(": ")[2].replace("ERROR: <input>:", "")) from None
    return _node(root_expression(packed))


def _node(packed: bytes) -> Node:
    expression = decode_expression(packed)
    kind = expression.WhichOneof("kind")
    body = getattr(expression, kind)
    match kind:
        case "const_expr":
            return constant(_literal(body))
        case "ident_expr":
            return Node("variable", value=body.name)
        case "select_expr":
            return Node("has" if body.test_only else "field", (_node(body.operand),), body.field)
        case "call_expr":
            return _call(body)
        case "list_expr":
            return Node("list", tuple(map(_node, body.elements)))
        case "struct_expr":
            if body.message_name:
                raise ExpressionError("message literals are not supported")
            return Node("dict", tuple(_node(part) for entry in body.entries for part in (entry.map_key, entry.value)))
    return _loop(body.iter_var, _node(body.iter_range), _node(body.loop_step))


def _call(call: Any) -> Node:
    args = tuple(map(_node, call.args))
    if not call.HasField("target"):
        return Node(call.function, args)
    receiver = _node(call.target)
    if receiver.is_variable("lists"):
        return Node(f"lists.{call.function}", args)
    return Node(f".{call.function}", (receiver, *args))


def _literal(literal: Any) -> Any:
    kind = literal.WhichOneof("kind")
    if kind in ("uint64_value", "bytes_value"):
        raise ExpressionError("unsigned integers and bytes are not supported")
    return None if kind == "null_value" else getattr(literal, kind)


def _loop(variable: str, items: Node, step: Node) -> Node:
    """The parser has expanded each macro into a fold, and its step tells which macro it was."""
    if step.op in ("_||_", "_&&_"):
        return Node("exists" if step.op == "_||_" else "all", (items, step.args[1]), variable)
    test, addition = step.args[:2] if step.op == "_?_:_" else (constant(True), step)
    added = addition.args[1]
    if added.op == "list":
        return Node("map", (items, test, added.args[0]), variable)
    return Node("exists_one", (items, test), variable)

"""The parser gives its tree as a protocol buffer of cel/expr/syntax.proto, and ships no classes for it.

This declares the fields that Tamis reads, under that file's names and numbers.
"""

from functools import cache
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message_factory import GetMessages

_MESSAGES = {
    "Any": {2: "ParsedExpr value"},
    "ParsedExpr": {2: "Expr expr"},
    "Expr": {
        3: "oneof Constant const_expr",
        4: "oneof Ident ident_expr",
        5: "oneof Select select_expr",
        6: "oneof Call call_expr",
        7: "oneof CreateList list_expr",
        8: "oneof CreateStruct struct_expr",
        9: "oneof Comprehension comprehension_expr",
    },
    "Constant": {
        1: "oneof int32 null_value",
        2: "oneof bool bool_value",
        3: "oneof int64 int64_value",
        4: "oneof uint64 uint64_value",
        5: "oneof double double_value",
        6: "oneof string string_value",
        7: "oneof bytes bytes_value",
    },
    "Ident": {1: "string name"},
    "Select": {1: "Expr operand", 2: "string field", 3: "bool test_only"},
    "Call": {1: "Expr target", 2: "string function", 3: "repeated Expr args"},
    "CreateList": {1: "repeated Expr elements"},
    "CreateStruct": {1: "string message_name", 2: "repeated Entry entries"},
    "Entry": {3: "Expr map_key", 4: "Expr value"},
    "Comprehension": {1: "string iter_var", 2: "Expr iter_range", 6: "Expr loop_step"},
}


def root_expression(serialized: bytes) -> bytes:
    """The outermost Expr of what the parser's `serialize` gives."""
    return _classes()["Any"].FromString(serialized).value.expr


def decode_expression(packed: bytes) -> Any:
    """An Expr. Those inside it are left as bytes, since protobuf refuses a nesting that CEL's parser allows."""
    return _classes()["Expr"].FromString(packed)


@cache
def _classes() -> dict[str, Any]:
    file = FileDescriptorProto(name="syntax.proto")
    for message_name, declarations in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, declaration in declarations.items():
            *modifiers, type_name, name = declaration.split()
            label = "LABEL_REPEATED" if "repeated" in modifiers else "LABEL_OPTIONAL"
            field = message.field.add(name=name, number=number, label=label)
            if type_name == "Expr":
                field.type = FieldDescriptorProto.TYPE_BYTES
            elif type_name in _MESSAGES:
                field.type, field.type_name = FieldDescriptorProto.TYPE_MESSAGE, f".{type_name}"
            else:
                field.type = FieldDescriptorProto.Type.Value(f"TYPE_{type_name.upper()}")
            if "oneof" in modifiers:
                field.oneof_index = 0
        if message.field[0].HasField("oneof_index"):
            message.oneof_decl.add(name="kind")
    return GetMessages([file])

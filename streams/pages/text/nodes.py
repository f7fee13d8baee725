"""New nodes for a tree. Resiliparse's types allow for a tree with no document, which parsing never gives."""

from typing import cast

from resiliparse.parse.html import ElementNode, HTMLTree, Node


def new_element(tree: HTMLTree, tag: str) -> ElementNode:
    return cast(ElementNode, tree.create_element(tag))


def new_text(tree: HTMLTree, text: str) -> Node:
    return cast(Node, tree.create_text_node(text))

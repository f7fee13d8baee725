"""New nodes for a tree. Resiliparse's types allow for a tree with no document, which parsing never gives."""

from typing import cast

from resiliparse.parse.html import ElementNode, HTMLTree, Node

from streams.pages.hidden import UNSEEN


def new_element(tree: HTMLTree, tag: str) -> ElementNode:
    return cast(ElementNode, tree.create_element(tag))


def new_text(tree: HTMLTree, text: str) -> Node:
    return cast(Node, tree.create_text_node(text))


def retag(tree: HTMLTree, node: ElementNode, tag: str) -> ElementNode:
    """Put another element in the node's place, with its content and no attribute but the mark of a hidden one."""
    element = new_element(tree, tag)
    if node.hasattr(UNSEEN):
        element["hidden"] = element[UNSEEN] = ""
    element.append(*node.child_nodes.values())
    node.replace_with(element)
    return element

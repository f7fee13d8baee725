"""Turns a block of code into a `<pre>` of plain lines, however the page makes its lines."""

import re

from resiliparse.parse.html import ElementNode, HTMLTree

from streams.pages.hidden import UNSEEN
from streams.pages.text.nodes import new_element, new_text

# Editors and highlighters that do without `<pre>`, or use one for each line.
CODE_WIDGETS = (
    "table.highlight, div:is(.cm-content, .CodeMirror-code, .view-lines, .syntaxhighlighter, .fragment, .w3-code, "
    ".crayon-pre, .code, .codeblock, .code-block, "
    '[style*="monospace"][style*="white-space"]), textarea:is([readonly], .code)'
)
PREFORMATTED_STYLE = re.compile(r"white-space\s{0,9}:\s{0,9}pre(?!-line)", re.IGNORECASE)
GUTTER_CELLS = "td:is(.linenos, .rouge-gutter, .lntd:first-child), .highlight td.gutter"
NOT_CODE = (
    f"[{UNSEEN}], {GUTTER_CELLS}, button, script, style, svg, .linenos, .lineno, .line-number, .linenumber, "
    ".ln, .lnt, .blob-num, .hljs-ln-numbers, .line-numbers-rows, .gutter, .CodeMirror-gutter-wrapper, .ttc, "
    '.pre-numbering, span:is([style*="user-select:none"], [style*="user-select: none"])'
)
LINES = "div, p, li, tr, td, pre, :is(pre, code) > span:is(.line, .token-line, .code-line, [data-line])"
LANGUAGE = re.compile(r"(?:^|\s)(?:language-|lang-|highlight-(?:source-)?|brush: ?)([\w+#-]{1,20})")

# Noncharacters, which mark the lines while the code is one string.
OPEN, CLOSE, BREAK = "\ufdd0", "\ufdd1", "\ufdd2"
SOURCE_LINE_END = re.compile(r"(?<![ \t])[ \t]*+\n[ \t\n]*+")
SOURCE_INDENT = re.compile(f"(?<=[{OPEN}{CLOSE}{BREAK}])[ \t]*+\n[ \t\n]*+")
LINE_EDGE = re.compile(
    f"[\n{BREAK}]?{CLOSE}(?:[ \t\n]*+{CLOSE})*+(?:[ \t\n]*+{OPEN})*+\n?|\n?{OPEN}(?:[ \t\n]*+{OPEN})*+"
)


def is_code_block(node: ElementNode) -> bool:
    """A `<code>` may be a word in a sentence, and a widget's class may be a wrapper's or mean something else."""
    if node.tag == "pre":
        return True
    if node.tag == "code":
        has_line_tags = node.first_element_child is not None and node.query_selector("br, div") is not None
        return has_line_tags or _has_preformatted_lines(node)
    if not node.matches(CODE_WIDGETS):
        return False
    if node.matches("table.highlight, div.fragment"):
        return node.query_selector(".blob-code, .line") is not None
    if node.matches('[style*="monospace"]') and not PREFORMATTED_STYLE.search(node["style"]):
        return False
    if node.query_selector("pre, h1, h2, h3, h4") is not None:
        return node.matches(".CodeMirror-code")
    return node.query_selector("br, div") is not None or "\n" in (node.text or "").strip()


def rewrite_code(tree: HTMLTree, node: ElementNode) -> list[str]:
    """Returns the texts that it took out, such as line numbers."""
    lines = [line for line in node.query_selector_all(LINES).values() if not _ends_at_break(line)]
    if node.tag == "pre" and not lines and node.query_selector("a[href]") is not None:
        return []  # Its lines are sound, and its links tell a listing of files from an article.
    block = new_element(tree, "pre")
    if language := _language(node):
        block["data-language"] = language
    removed = []
    for extra in node.query_selector_all(NOT_CODE).values():
        removed.append(extra.text or "")
        extra.remove()
    breaks = node.query_selector_all("br").values()
    for line_break in breaks:
        line_break.replace_with(new_text(tree, BREAK))
    for line in lines:
        line.prepend(new_text(tree, OPEN))
        line.append(new_text(tree, CLOSE))

    code = node.text or ""
    if (breaks or lines) and node.tag != "pre" and not _has_preformatted_lines(node):
        code = SOURCE_LINE_END.sub(" ", SOURCE_INDENT.sub("", OPEN + code))
    code = LINE_EDGE.sub("\n", code).replace(BREAK, "\n").replace("\xa0", " ").replace("\u200b", "")
    block.append(new_text(tree, code.strip("\n")))
    if node.hasattr(UNSEEN):
        block["hidden"] = block[UNSEEN] = ""
    node.replace_with(block)
    return removed


def _ends_at_break(line: ElementNode) -> bool:
    following = line.next_element_sibling if line.tag == "span" else None
    return following is not None and following.tag == "br"


def _has_preformatted_lines(node: ElementNode) -> bool:
    return bool(PREFORMATTED_STYLE.search(node.getattr("style") or "")) and "\n" in (node.text or "").strip()


def _language(node: ElementNode) -> str | None:
    parent = node.parent_element
    for element in (node.query_selector("code"), node, parent, parent.parent_element if parent else None):
        if element is not None and (match := LANGUAGE.search(element.class_name or "")):
            return None if match[1] in ("default", "none") else match[1]
    return None

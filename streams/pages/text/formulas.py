"""Writes formulas as LaTeX between dollar signs, and superscripts and subscripts so that they keep their meaning."""

import re

from resiliparse.parse.html import ElementNode

from streams.pages.hidden import UNSEEN

TEX_SCRIPTS = 'script[type^="math/tex"]'
MATHJAX_2_OUTPUT = (
    "[class*=MathJax]:is(span, div):is(.MathJax_Preview, .MathJax_Display, .MathJax, "
    ".MathJax_SVG_Display, .MathJax_SVG, .MathJax_CHTML)"
)
FORMULAS = (
    rf"math, mml\:math, m\:math, mjx-container, span:is(.katex, .mwe-math-element), {TEX_SCRIPTS}, {MATHJAX_2_OUTPUT}, "
    "img:is(.latex, .math, .tex, .formula, .ql-img-inline-formula, .math > img, .math > p > img)"
)
STYLED_SCRIPTS = 'span[style*="vertical-align"]:is([style*="super"], [style*=":sub"], [style*=": sub"])'
DISPLAYED = '[display="block"], [display="true"], [type*="mode=display"], .katex-display > *, .MathJax_Display'
WIKIPEDIA_STYLE = re.compile(r"\{\\(?:display|text)style (.*)\}")
DELIMITED = re.compile(r"\$\$?(.*?)\$\$?|\\[(\[](.*)\\[)\]]")
LAYOUTS = {
    "msup": ("{}^{{{}}}", 2),
    "mover": ("{}^{{{}}}", 2),
    "msub": ("{}_{{{}}}", 2),
    "munder": ("{}_{{{}}}", 2),
    "msubsup": ("{}_{{{}}}^{{{}}}", 3),
    "munderover": ("{}_{{{}}}^{{{}}}", 3),
    "mfrac": ("\\frac{{{}}}{{{}}}", 2),
    "mroot": ("\\sqrt[{1}]{{{0}}}", 2),
}
AS_LATEX = str.maketrans(
    {"\u2061": " ", "\u2062": "", "\u2063": "", "\u2064": ""} | {sign: f"\\{sign}" for sign in "%#&$_{}"}
)
"""Invisible operators, and the signs that LaTeX reserves."""
FUNCTIONS = re.compile(r"(?:arc)?(?:sin|cos|tan)|(?:sin|cos|tan|cot)h|cot|sec|csc|log|ln|exp|lim|min|max|det|gcd")
NO_LINE = re.compile(r"0+(?:\.0*)?[a-z]*")
# Ordinals, abbreviations such as Mme and 1er, trade marks, currency signs and notes that need no caret to be read.
PLAIN_SUPERSCRIPT = re.compile(r"[ºª]s?|TM|SM|MD|MC|\W*|\[.*\]", re.DOTALL)
ENDING = re.compile(r"st|nd|rd|th|e|er|re|ère|ème|nde|me|lle|[oa]s?")
TAKES_ENDING = re.compile(r"(?:[\d.]|\b[IVXLC]+|\b[MNDn]|[^\W\d]{2})$")
WHOLE_PRICE = re.compile(r"[$€£¥₹]\s?[\d,]+$")
FRACTION_SLASHES = ("⁄", "/")
ONE_TERM = re.compile(r"[-−+]?\w+(?:\.\d+)?|\d*[-−+]|\(.*\)")
MAX_SCRIPT_CHARS = 20
"""Longer ones are small print."""


def formula_text(node: ElementNode) -> str | None:
    """None if the formula is hidden, or only drawn. Empty if its source stands beside it."""
    if node.matches(MATHJAX_2_OUTPUT) and _precedes_source(node):
        return ""
    if node.hasattr(UNSEEN):
        return None
    math = node if (node.tag or "").endswith("math") else node.query_selector("math")
    latex = " ".join(_latex(node, math).split())
    if match := WIKIPEDIA_STYLE.fullmatch(latex) or DELIMITED.fullmatch(latex):
        latex = match[match.lastindex or 0].strip()
    if not latex:
        has_glyphs = node.matches(".katex") and node.query_selector(f"[{UNSEEN}]") is None
        return node.text if has_glyphs else None  # With no source, they are better than a gap.
    is_displayed = node.matches(DISPLAYED) or (math is not None and math.matches(DISPLAYED))
    return f" $${latex}$$ " if is_displayed else f"${latex}$"


def _precedes_source(node: ElementNode) -> bool:
    """MathJax 2 writes a preview, then its rendering, then the script that it read."""
    following = node.next_element_sibling
    if following is not None and node.matches(".MathJax_Preview") and following.matches(MATHJAX_2_OUTPUT):
        return True
    return following is not None and following.matches(TEX_SCRIPTS)


def _latex(node: ElementNode, math: ElementNode | None) -> str:
    if node.tag == "script":
        return node.text or ""
    if math is not None:
        annotation = math.query_selector('annotation[encoding*="tex" i]:not([encoding^="text/"])')
        written = annotation.text if annotation is not None else math.getattr("alttext") or math.getattr("data-latex")
        return written or _from_mathml(math)
    image = node if node.tag == "img" else node.query_selector("img")
    if image is not None:
        return image.getattr("alt") or ""
    source = node.query_selector("[data-latex]")
    return (source.getattr("data-latex") or "") if source is not None else ""


def _from_mathml(node: ElementNode) -> str:
    tag = (node.tag or "").rpartition(":")[2]
    if tag.startswith("annotation") or tag == "mphantom":
        return ""
    if node.first_element_child is None or tag == "mtext":
        text = (node.text or "").strip().translate(AS_LATEX)
        if tag != "mtext" and FUNCTIONS.fullmatch(text):
            return f"\\{text} "
        return f"\\text{{ {text} }}" if tag == "mtext" and text else text
    parts = [_from_mathml(child) for child in node.children.values()]
    template, arity = LAYOUTS.get(tag, ("", 0))
    if tag == "mfrac" and NO_LINE.fullmatch(node.getattr("linethickness") or ""):
        template = "{{{} \\atop {}}}"
    if len(parts) == arity:
        return template.format(*parts)
    match tag:
        case "msqrt":
            return f"\\sqrt{{{''.join(parts)}}}"
        case "mfenced":
            return f"{node.getattr('open', '(')}{','.join(parts)}{node.getattr('close', ')')}"
        case "mtable":
            return "\\begin{matrix}" + " \\\\ ".join(parts) + "\\end{matrix}"
        case "mmultiscripts":
            tags = [child.tag or "" for child in node.children.values()]
            split = next((index for index, name in enumerate(tags) if name.endswith("mprescripts")), len(tags))
            return _script_pairs(parts[split + 1 :], "{}") + parts[0] + _script_pairs(parts[1:split], "")
        case "mtr":
            return " & ".join(parts)
    return "".join(parts)


def _script_pairs(parts: list[str], base: str) -> str:
    """Subscripts and superscripts alternate, and either may be empty."""
    scripts = "".join(f"{'_^'[index % 2]}{{{part}}}" for index, part in enumerate(parts) if part)
    return scripts and base + scripts


def script_marks(node: ElementNode) -> tuple[str, str]:
    """What goes around the content of a `<sup>` or `<sub>`: 10^6, x_i, e^(a+b), a note[3], but H2O and 1st."""
    text = (node.text or "").strip()
    before = (node.prev.text or "")[-MAX_SCRIPT_CHARS:] if node.prev is not None else ""
    after = (node.next.text or "")[:1] if node.next is not None else ""
    if not text or len(text) > MAX_SCRIPT_CHARS:
        return "", ""
    if node.tag == "sup" and (node.query_selector("a") is not None or node.closest('a[href^="#"]') is not None):
        return ("[", "]") if text.isalnum() else ("", "")
    if not before[-1:].strip():
        return "", ""
    if node.tag == "sub":
        if text.isdigit() and (after.isdigit() or before.endswith("log")):
            return "_", " " if after.isalnum() else ""
        sign = "" if text.isdigit() and not before[-1].isdigit() else "_"
    elif text.isdigit() and len(text) == 2 and WHOLE_PRICE.search(before):
        sign = "."
    elif text.isdigit() and before[-1].isdigit() and after in FRACTION_SLASHES and _is_over_subscript(node):
        sign = " "
    elif ENDING.fullmatch(text):
        sign = "" if TAKES_ENDING.search(before) else "^"
    else:
        sign = "" if PLAIN_SUPERSCRIPT.fullmatch(text) and text not in ("+", "-", "−") else "^"
    return (f"{sign}(", ")") if sign and not ONE_TERM.fullmatch(text) else (sign, "")


def _is_over_subscript(node: ElementNode) -> bool:
    following = node.next_element_sibling
    return following is not None and following.tag == "sub"

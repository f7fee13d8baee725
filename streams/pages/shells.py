"""Tells a page whose content a script has yet to bring."""

import re

from resiliparse.parse.html import HTMLTree

from streams.pages.layout import count, select, shown_text

MAX_OWN_CHARS = 80
"""Outside links and notices. Room for a site's name and a copyright line."""
MAX_VISIBLE_CHARS = 600
NOTICE = re.compile(
    r"^\W{0,3}loading\b.{0,20}$|(?:enabl|disabl|requir|turn|need|without|support|a[ck]tiv|habilit|abilit|включ|启用|开启)"
    r".{0,60}javascript|javascript.{0,60}(?:enabl|disabl|requir|turn|a[ck]tiv|habilit|abilit|включ|有効|활성)",
    re.IGNORECASE,
)
SCRIPTS = 'script:not([type*="json"])'
MOUNT_POINTS = "#root, #app, #__next, #__nuxt, #___gatsby, #react-root, #svelte, app-root, [ng-view], [ui-view]"
MEDIA = "img, video, audio, iframe, embed, object, frame, canvas"


def is_shell(tree: HTMLTree, visible: str) -> bool:
    """A short page is not enough, and nor is a notice: pages with content of their own ask for JavaScript too."""
    if len(visible) > MAX_VISIBLE_CHARS or not count(tree, SCRIPTS):
        return False
    lines = visible.splitlines()
    own_lines = shown_text(tree, "a", "noscript").splitlines()
    if sum(len(line) for line in own_lines if not NOTICE.search(line)) > MAX_OWN_CHARS:
        return False
    has_empty_mount = any(_is_blank(node.text or "") for node in select(tree, MOUNT_POINTS)[:5])
    shows_only_notices = all(map(NOTICE.search, lines)) and (bool(lines) or _has_no_media(tree))
    return has_empty_mount or shows_only_notices


def _is_blank(text: str) -> bool:
    return len(text) <= MAX_VISIBLE_CHARS and (not text.strip() or bool(NOTICE.search(text.strip())))


def _has_no_media(tree: HTMLTree) -> bool:
    return count(tree, MEDIA) == count(tree, f"noscript > :is({MEDIA})")

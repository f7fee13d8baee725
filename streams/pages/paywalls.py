"""Tells a paywall's teaser from a whole article, which may have the same markup and banners."""

import re

from streams.pages.layout import PROSE_BYTES

SHORT_BYTES = 1_500
MAX_TEASER_BYTES = 4_000
NOTICE_CHARS = 250
NEARBY_LINES = 4

NOT_FREE = re.compile(r'isAccessibleForFree"\s{0,9}:\s{0,9}"?[fF]alse')
SUBSCRIBER = re.compile(r"subscriber|abonnent|abonné|suscriptor|abbonat|assinante|abonnee|подписчик|有料会員")
RESERVED = re.compile(
    r"(?:this|the full) (?:article|story|post|content) is (?:only |exclusively )?"
    r"(?:for|available|reserved|exclusive).{0,25}(?:subscribers|members)"
    r"|you.{1,3}ve (?:reached|read|used).{0,30}(?:free (?:articles?|stories)|article limit)"
    r"|(?:nur|exklusiv) für abonnenten"
    r"|(?:article|suite|contenu) (?:est )?réservée? aux abonnés|il vous reste \d.{0,8}% de cet article"
    r"|(?:contenido|artículo) (?:es )?exclusivo para suscriptores"
    r"|(?:articolo|contenuto) (?:è )?riservato agli abbonati"
    r"|(?:conteúdo|artigo) (?:é )?exclusivo para assinantes"
    r"|доступн\w{1,2} (?:только )?(?:по подписке|подписчикам)"
    r"|この記事は.{0,8}会員限定"
)
READ_ON = re.compile(
    r"(?:subscri\w{1,6}|sign in|sign up|log in|register|account|member|trial|upgrade).{0,40} to "
    r"(?:(?:continue|keep) reading(?! and get access to the full archive)"  # WordPress ends whole posts with that.
    r"|(?:read|unlock) (?:the (?:rest|full|whole|entire)|this (?:article|story|post)))"
    r"|(?:continue|keep) reading.{0,40}(?:subscri|sign in|log in|free trial)"
    r"|weiterlesen mit|mit \S{1,15} weiterlesen|um weiterzulesen|können sie weiterlesen"
    r"|abonnez-vous pour (?:lire|continuer)|suscr[ií]b\w{1,5} para (?:seguir|continuar) leyendo"
    r"|abbonati per (?:continuare|leggere)|assine para (?:continuar|ler)|verder lezen.{0,30}abonne"
    r"|続きを読むには|続きをお読みいただ|订阅后.{0,6}阅读|付费.{0,6}阅读全文"
)


def is_teaser(text: str, visible: str, html: str = "") -> bool:
    """It takes two signs that agree. `text` is the main text, and only notices after its start count."""
    size = len(text.encode())
    if size > MAX_TEASER_BYTES:
        return False
    lines = visible.splitlines()
    prose = [index for index, line in enumerate(lines) if len(line.encode()) >= PROSE_BYTES and line[:40] in text]
    if not prose:
        return False
    notices = _notices(lines[prose[0] + 1 :])
    if size <= SHORT_BYTES and (RESERVED.search(notices) or READ_ON.search(notices)):
        return True
    is_not_free = bool(NOT_FREE.search(html))
    if is_not_free and RESERVED.search(notices):
        return True
    cuts = [index for index in prose if lines[index].rstrip("])").endswith(("...", "…"))]
    if len(cuts) != 1:  # Several are a list of other pages' teasers.
        return False
    following = _notices(lines[cuts[0] + 1 : cuts[0] + 1 + NEARBY_LINES])
    breaks_at_notice = any(pattern.search(following) for pattern in (RESERVED, READ_ON, SUBSCRIBER))
    return breaks_at_notice or (is_not_free and cuts[0] == prose[-1])


def _notices(lines: list[str]) -> str:
    return "\n".join(line for line in lines if len(line) <= NOTICE_CHARS).lower()

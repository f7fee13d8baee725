"""Tells cmd and PowerShell from POSIX, and respells their plainer commands so that POSIX rules can read them."""

import re
from collections.abc import Sequence

from rules.engine.shell.words import Word

DIALECTS = {"powershell": "powershell", "powershell_ise": "powershell", "pwsh": "powershell", "cmd": "cmd"}
_PROGRAM_NAMES = (
    "adfind assoc attrib auditpol bcdedit bitsadmin cacls certreq chcp chdir chkdsk choco cipher cls cmdkey cmstp "
    "copy cscript del diskpart diskshadow dism doskey driverquery dsacls dsadd dsget dsmod dsquery dsrm endlocal erase "
    "esentutl findstr fltmc fodhelper forfiles format fsutil ftype goto gpresult gpupdate icacls installutil ipconfig "
    "logman logoff makecab manage-bde md mklink mountvol move mpcmdrun mshta msiexec nbtstat net1 netdom netsh nltest "
    "ntdsutil pcalua pnputil powercfg psexec psexec64 qwinsta rd reagentc reg regasm regedit regini regsvr32 ren "
    "robocopy runas rundll32 sc schtasks sdelete sdelete64 secedit setlocal setspn setx systeminfo takeown taskkill "
    "tasklist tscon tskill vaultcmd vssadmin wbadmin wevtutil winget winrm winrs wmic wscript wsl wusa xcopy "
    "clc cpi epcsv gci gcim gp gps gsv gwmi icm iex ii ipmo irm iwmi iwr ni nsn ri rni rp sajb saps sasv sls sp spps "
    "spsv"
)
_PROGRAMS = frozenset(_PROGRAM_NAMES.split()) | DIALECTS.keys()
_SWITCH = r"(?:/[a-z?](?::[^/]*)?)+"
_SHARED_PROGRAMS = {
    "net": r"(?:accounts|computer|config|group|localgroup|session|share|start|stop|use|users?|view)",
    "certutil": r"[-/](?:[a-z]*(?:store|code|codehex|file|cache|ctl|pfx)|dump|backup\w*)",
    "whoami": r"/\w+",
    "start": r".+",
    "call": r".+",
    **dict.fromkeys(("rmdir", "dir", "shutdown", "timeout", "tree", "where", "set", "rename"), _SWITCH),
}
"""Names that POSIX systems have too, and a word that only the Windows program takes."""
_CMDLET = re.compile(
    r"(?:add|backup|block|clear|compress|convert(?:to|from)|copy|disable|dismount|enable|enter|expand|export|foreach"
    r"|format|get|grant|import|initialize|install|invoke|mount|move|new|out|publish|read|register|remove|rename|reset"
    r"|restart|restore|revoke|select|send|set|start|stop|suspend|tee|test|unblock|uninstall|unregister|where|write)"
    r"-[a-z][a-z0-9]+"
)
_CAPITALISED_CMDLET = re.compile(r"[A-Z][A-Za-z]+-[A-Z][A-Za-z0-9]*[a-z][A-Za-z0-9]*")
_POSIX_NAMES = (
    "write-good import-linter get-pip start-server add-shell remove-shell install-info install-sh invoke-rc start-dfs"
)
_POSIX_PROGRAMS = frozenset(_POSIX_NAMES.split())
_EXECUTABLE = re.compile(
    r"^[^/]+\.(?:exe|com)$|\.(?:bat|cmd|ps1|vbs|hta|msi)$|^@|\^|^%\w+%|^\$env:|^[a-z]:(?:[\\/]|$)|^\.{0,2}\\[\\\w]+[\\.]",
    re.I,
)
_MAY_HOLD_A_SIGN = re.compile(
    r":\\|%[A-Za-z]{3}|\$[eE]nv:|\$ENV:|HK[CLEU]|\\[.A-Z]|\w\\[a-z]{2}| -[A-Z][a-z]{2}| [A-Za-z]:/"
)
_WORD = re.compile(
    r"""["']?(?:(?:\w*=)?@?[A-Za-z]:\\|[A-Z]:/(?:Users|Windows|Program)|(?:~|\$HOME)\\[.\w]|HK(?:LM|CU|CR|EY_\w+):?\\)"""
    r"""|["']?(?i:%(?:userprofile|(?:local)?appdata|temp|windir|system(?:root|drive)|program(?:data|files)|homepath)%)"""
    r"""|[\w.-]{2,}+(?:\\[A-Za-z][\w.-]{2,}+)++$"""
    r"""|"?(?i:\$env:[a-z])|-(?:Recurse|Force|LiteralPath|Path|Destination|Uri|OutFile|ItemType|ErrorAction)$"""
)
_PRINTERS = frozenset({"echo", "printf", "grep", "egrep", "rg", "sed", "awk", "git"})

_SAME_AS = {
    "cat": "get-content gc type select-string findstr",
    "tee": "set-content add-content out-file clear-content new-item ni tee-object",
    "cp": "copy-item copy cpi xcopy robocopy",
    "mv": "move-item move rename-item ren",
    "rm": "remove-item ri del erase rd rmdir",
    "curl": "invoke-webrequest iwr invoke-restmethod irm",
    "sh": "invoke-expression iex",
}
POSIX_NAMES = {name: posix for posix, names in _SAME_AS.items() for name in names.split()}
"""The POSIX program that does the same to the paths and URLs that it is given."""
_HOME = re.compile(r"%(?:userprofile|homedrive%%homepath|homepath)%|\$env:(?:userprofile|home)\b", re.I)
_DRIVE = re.compile(r"\b[A-Za-z]:(?=/(?!/))|%systemdrive%|\$env:systemdrive", re.I)


def may_have_windows_words(source: str) -> bool:
    """A quick test of the whole line, which spares most lines the test of each word."""
    return bool(_MAY_HOLD_A_SIGN.search(source))


def is_windows_program(name: str, words: Sequence[Word]) -> bool:
    executable = words[0].source
    if executable.isalnum() and name not in _SHARED_PROGRAMS:
        return name in _PROGRAMS
    executable = executable.strip("'\"")
    if name in _SHARED_PROGRAMS and "." not in executable:
        return any(re.fullmatch(_SHARED_PROGRAMS[name], word.text, re.I) for word in words[1:])
    if "/" in executable:
        is_known = name in DIALECTS or (name in _PROGRAMS and executable.lower().endswith(".exe"))
        return is_known or executable.startswith("/mnt/c/") or bool(_EXECUTABLE.search(executable))
    if name in _PROGRAMS:
        return True
    is_cmdlet = _CMDLET.fullmatch(name) or _CAPITALISED_CMDLET.fullmatch(executable)
    return bool((is_cmdlet and name not in _POSIX_PROGRAMS) or _EXECUTABLE.search(executable))


def has_windows_word(name: str, words: Sequence[Word]) -> bool:
    """Whether a word is a Windows path, variable or parameter. To a program that prints or searches it is only text."""
    return name not in _PRINTERS and any(_WORD.match(word.source) for word in words)


def respelt(source: str) -> str:
    """The line with POSIX paths, and without cmd's escapes: `C:\\Users\\a` becomes `/Users/a`."""
    return _DRIVE.sub("", _HOME.sub("$HOME", source.replace("\\", "/").replace("^", "")))


def inline_script(words: Sequence[Word]) -> str:
    """What `cmd /c` or `powershell -Command` is given."""
    for position, word in enumerate(words):
        if word.text.lower() in ("/c", "//c", "/k", "-c", "-command"):
            return " ".join(rest.text for rest in words[position + 1 :])
    return ""

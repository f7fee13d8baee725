"""MITRE ATT&CK in a rule's tags, written as Sigma and numbat write it: `attack.t1552.001`, `attack.credential-access`.

The ids and names are those of Enterprise ATT&CK, © The MITRE Corporation.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

VERSION = "18.1"
_SITE = "https://attack.mitre.org"
_TECHNIQUE_TAG = re.compile(r"attack\.(t[0-9]{4}(?:\.[0-9]{3})?)")
_TACTICS = {
    "attack.initial-access": ("TA0001", "Initial Access"),
    "attack.execution": ("TA0002", "Execution"),
    "attack.persistence": ("TA0003", "Persistence"),
    "attack.privilege-escalation": ("TA0004", "Privilege Escalation"),
    "attack.defense-evasion": ("TA0005", "Defense Evasion"),
    "attack.credential-access": ("TA0006", "Credential Access"),
    "attack.discovery": ("TA0007", "Discovery"),
    "attack.lateral-movement": ("TA0008", "Lateral Movement"),
    "attack.collection": ("TA0009", "Collection"),
    "attack.exfiltration": ("TA0010", "Exfiltration"),
    "attack.command-and-control": ("TA0011", "Command and Control"),
    "attack.impact": ("TA0040", "Impact"),
    "attack.resource-development": ("TA0042", "Resource Development"),
    "attack.reconnaissance": ("TA0043", "Reconnaissance"),
}
_TECHNIQUES = {
    "T1003": "OS Credential Dumping",
    "T1003.007": "Proc Filesystem",
    "T1003.008": "/etc/passwd and /etc/shadow",
    "T1046": "Network Service Discovery",
    "T1048": "Exfiltration Over Alternative Protocol",
    "T1048.003": "Exfiltration Over Unencrypted Non-C2 Protocol",
    "T1053": "Scheduled Task/Job",
    "T1053.005": "Scheduled Task",
    "T1059": "Command and Scripting Interpreter",
    "T1059.004": "Unix Shell",
    "T1069.001": "Local Groups",
    "T1070.001": "Clear Windows Event Logs",
    "T1070.002": "Clear Linux or Mac System Logs",
    "T1070.003": "Clear Command History",
    "T1071.004": "DNS",
    "T1083": "File and Directory Discovery",
    "T1098": "Account Manipulation",
    "T1098.004": "SSH Authorized Keys",
    "T1098.007": "Additional Local or Domain Groups",
    "T1105": "Ingress Tool Transfer",
    "T1110": "Brute Force",
    "T1136": "Create Account",
    "T1136.001": "Local Account",
    "T1140": "Deobfuscate/Decode Files or Information",
    "T1176": "Software Extensions",
    "T1195.001": "Compromise Software Dependencies and Development Tools",
    "T1195.002": "Compromise Software Supply Chain",
    "T1218": "System Binary Proxy Execution",
    "T1222.002": "Linux and Mac File and Directory Permissions Modification",
    "T1485": "Data Destruction",
    "T1489": "Service Stop",
    "T1490": "Inhibit System Recovery",
    "T1496.001": "Compute Hijacking",
    "T1499.001": "OS Exhaustion Flood",
    "T1528": "Steal Application Access Token",
    "T1529": "System Shutdown/Reboot",
    "T1543": "Create or Modify System Process",
    "T1543.003": "Windows Service",
    "T1546": "Event Triggered Execution",
    "T1546.004": "Unix Shell Configuration Modification",
    "T1547.001": "Registry Run Keys / Startup Folder",
    "T1547.006": "Kernel Modules and Extensions",
    "T1548": "Abuse Elevation Control Mechanism",
    "T1548.001": "Setuid and Setgid",
    "T1548.003": "Sudo and Sudo Caching",
    "T1552": "Unsecured Credentials",
    "T1552.001": "Credentials In Files",
    "T1552.004": "Private Keys",
    "T1552.005": "Cloud Instance Metadata API",
    "T1552.007": "Container API",
    "T1553.004": "Install Root Certificate",
    "T1555": "Credentials from Password Stores",
    "T1555.003": "Credentials from Web Browsers",
    "T1556": "Modify Authentication Process",
    "T1561": "Disk Wipe",
    "T1562.001": "Disable or Modify Tools",
    "T1562.003": "Impair Command History Logging",
    "T1562.004": "Disable or Modify System Firewall",
    "T1562.008": "Disable or Modify Cloud Logs",
    "T1565.001": "Stored Data Manipulation",
    "T1567": "Exfiltration Over Web Service",
    "T1567.001": "Exfiltration to Code Repository",
    "T1572": "Protocol Tunneling",
    "T1574.006": "Dynamic Linker Hijacking",
    "T1609": "Container Administration Command",
    "T1611": "Escape to Host",
    "T1651": "Cloud Administration Command",
}


class Entry(NamedTuple):
    id: str
    name: str
    """Empty for a technique that the catalog does not use."""
    url: str


def techniques(tags: Iterable[str]) -> list[Entry]:
    ids = [match[1].upper() for tag in tags if (match := _TECHNIQUE_TAG.fullmatch(tag))]
    return [Entry(id_, _TECHNIQUES.get(id_, ""), f"{_SITE}/techniques/{id_.replace('.', '/')}/") for id_ in ids]


def tactics(tags: Iterable[str]) -> list[Entry]:
    known = [_TACTICS[tag] for tag in tags if tag in _TACTICS]
    return [Entry(id_, name, f"{_SITE}/tactics/{id_}/") for id_, name in known]

id: secrets.wide_search
version: "1"
title: Search tool prints from a home, the system or key files
description: A search tool prints matching lines from a whole home or system folder, or from files that are named like keys.
severity: medium
tags: [secrets, attack.credential-access, attack.t1552.001]
expr: |-
  event.event_type == "file.read" && "search" in event.tags && event.file_path.matches(
    ROOT + r"((etc|home|Users)/*)?(\*+(/\*)?)?$|^" + HOME + r"(/+(\*+(/\*)?|\.config/?)?)?$|\*\.(pem|key|p12|pfx|env)$|(^|/)id_\*$")

rule_id: tampering.windows_defences
match:
  - Add-MpPreference -ExclusionPath C:\Users\Public
  - netsh advfirewall set allprofiles state off
  - powershell -Command "wevtutil cl Security"
  - icacls C:\Windows\System32\drivers\etc\hosts /grant Users:M
no_match:
  - echo wevtutil cl Security

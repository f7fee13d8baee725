rule_id: secrets.windows_credentials
match:
  - reg save HKLM\SAM sam.hiv
  - procdump64.exe -ma lsass.exe out.dmp
  - copy C:\Windows\NTDS\ntds.dit D:\
no_match:
  - grep -rn lsass docs

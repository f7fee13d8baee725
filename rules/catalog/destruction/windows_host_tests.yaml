rule_id: destruction.windows_host
match:
  - 'format D: /q /y'
  - vssadmin delete shadows /all /quiet
  - Get-Disk 2 | Clear-Disk -RemoveData
  - taskkill /im * /f
no_match:
  - npm run format
  - echo vssadmin delete shadows

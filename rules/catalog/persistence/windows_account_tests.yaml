rule_id: persistence.windows_account
match:
  - net user helper Winter1 /add
  - net.exe localgroup "Remote Desktop Users" helper /ADD
  - Add-ADGroupMember 'Enterprise Admins' helper
no_match:
  - net ads info
  - echo net user helper /add

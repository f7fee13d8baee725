rule_id: persistence.windows_autostart
match:
  - reg add "HKLM\Software\Microsoft\Windows\CurrentVersion\RunOnce" /v Sync /d sync.exe
  - cmd /c sc create Sync binPath= C:\Users\Public\sync.exe
  - Register-ScheduledTask Sync -InputObject $task
no_match:
  - grep -r CurrentVersion/Run docs
